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
      - --region
      - eu-west-1  # close to the office
      - eks
      - get-token
      - --cluster-name
      - prod
      - --output
      - json
      - --role
      - arn:aws:iam::111122223333:role/admin
      command: aws
      env:
      - name: AWS_PROFILE
        value: dev
      - name: AWS_SECRET_ACCESS_KEY
        value: planted-secret-1
      x-ticket: OPS-12
- name: authenticator
  user:
    as: auditor
    exec:
      apiVersion: client.authentication.k8s.io/v1alpha1
      command: '/usr/local/bin/heptio-authenticator-aws'
      args: [token, -i, staging, -r, "arn:aws:iam::111122223333:role/ci", -e, planted-secret-2]
    extensions: []
- name: gke
  user:
    extensions:
    - name: someone-else
      extension: {keep: me}
    exec:
      apiVersion: client.authentication.k8s.io/v1
      command: gke-gcloud-auth-plugin
      installHint: Install gke-gcloud-auth-plugin for use with kubectl by following
        the instructions
      provideClusterInfo: true
- name: gcp
  user:
    auth-provider:
      config:
        access-token: planted-secret-3
        cmd-args: config config-helper --format=json
        cmd-path: /opt/google-cloud-sdk/bin/gcloud
        expiry: "2022-01-01T00:00:00Z"
        expiry-key: '{.credential.token_expiry}'
        token-key: '{.credential.access_token}'
      name: gcp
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
