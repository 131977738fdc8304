users:
- name: prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args: ["eks", "--cluster-name", "prod", "--profile", "dev"]
      env: []
      command: kube-cloud-auth
      installHint: "Install kube-cloud-auth, or correct its path in the kubeconfig."
      interactiveMode: IfAvailable
      provideClusterInfo: true
    extensions:
    - name: kube-cloud-auth/revert
      extension:
        version: 1
        check: sha256:a37e8961d54bf61d
        checkEnv: sha256:e3b0c44298fc1c14
        original:
          exec.args: "      args: [eks, get-token, --cluster-name, prod]"
          exec.command: "      command: aws"
          exec.env: "      env:\n      - name: AWS_PROFILE\n        value: default"
          exec.installHint: ""
          exec.interactiveMode: ""
          exec.provideClusterInfo: ""
