users:
- name: prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args: [eks, get-token, --cluster-name, prod]
      env:
      - name: AWS_PROFILE
        value: default
      command: aws
