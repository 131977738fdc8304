# One user for each plugin that is converted, and some that are not.
apiVersion: v1
kind: Config
current-context: prod   # the usual one
x-team: {owner: platform, since: 2019}
clusters:
- name: prod
  cluster:
    server: https://prod.example.com
    certificate-authority: certs/prod.crt
    x-note: unknown to client-go
contexts:
- name: prod
  context: {cluster: prod, user: aws-cli, namespace: web}

users:
# Written by aws eks update-kubeconfig.
- name: aws-cli
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args:
      # close to the office
      - eks
      - --cluster-name
      - prod
      - --region
      - eu-west-1
      - --role-arn
      - arn:aws:iam::111122223333:role/admin
      command: kube-cloud-auth
      env:
      - name: AWS_PROFILE
        value: dev
      - name: AWS_SECRET_ACCESS_KEY
        value: planted-secret-1
      x-ticket: OPS-12
      installHint: "Install kube-cloud-auth, or correct its path in the kubeconfig."
    extensions:
    - name: kube-cloud-auth/revert
      extension:
        version: 1
        check: sha256:8af62cb44facf865
        original:
          exec.args: "      args:\n      - --region\n      - eu-west-1  # close to the office\n      - eks\n      - get-token\n      - --cluster-name\n      - prod\n      - --output\n      - json\n      - --role\n      - arn:aws:iam::111122223333:role/admin"
          exec.command: "      command: aws"
          exec.installHint: ""
- name: authenticator
  user:
    as: auditor
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: kube-cloud-auth
      args: ["eks", "--cluster-name", "staging", "--go-sdk-chain", "--role-arn", "arn:aws:iam::111122223333:role/ci", "--external-id", "planted-secret-2"]
      installHint: "Install kube-cloud-auth, or correct its path in the kubeconfig."
    extensions:
    - name: kube-cloud-auth/revert
      extension:
        version: 1
        check: sha256:63cc86e99f85da3a
        original:
          exec.apiVersion: "      apiVersion: client.authentication.k8s.io/v1alpha1"
          exec.args: "      args: [token, -i, staging, -r, \"arn:aws:iam::111122223333:role/ci\", -e, planted-secret-2]"
          exec.command: "      command: '/usr/local/bin/heptio-authenticator-aws'"
          exec.installHint: ""
          extensions: "    extensions: []"
- name: gke
  user:
    extensions:
    - name: someone-else
      extension: {keep: me}
    - name: kube-cloud-auth/revert
      extension:
        version: 1
        check: sha256:62972d5c7ad8dc20
        original:
          exec.args: ""
          exec.command: "      command: gke-gcloud-auth-plugin"
          exec.installHint: "      installHint: Install gke-gcloud-auth-plugin for use with kubectl by following\n        the instructions"
          exec.interactiveMode: ""
    exec:
      apiVersion: client.authentication.k8s.io/v1
      command: kube-cloud-auth
      installHint: "Install kube-cloud-auth, or correct its path in the kubeconfig."
      provideClusterInfo: true
      args:
      - gke
      - --source
      - gcloud
      interactiveMode: IfAvailable
- name: gcp
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: kube-cloud-auth
      args:
      - gke
      - --source
      - gcloud
      installHint: "Install kube-cloud-auth, or correct its path in the kubeconfig."
      interactiveMode: IfAvailable
      provideClusterInfo: true
    extensions:
    - name: kube-cloud-auth/revert
      extension:
        version: 1
        check: sha256:67f15f843f3410e8
        original:
          auth-provider: "    auth-provider:\n      config:\n        access-token: planted-secret-3\n        cmd-args: config config-helper --format=json\n        cmd-path: /opt/google-cloud-sdk/bin/gcloud\n        expiry: \"2022-01-01T00:00:00Z\"\n        expiry-key: '{.credential.token_expiry}'\n        token-key: '{.credential.access_token}'\n      name: gcp"
- name: wrapped
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: team-login
      args: [exec, dev, --, aws, eks, get-token, --cluster-name, prod]
- name: static
  user:
    token: planted-secret-4
# The end.
