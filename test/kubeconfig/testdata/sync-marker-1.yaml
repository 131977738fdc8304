apiVersion: v1
kind: Config
clusters:
- name: arn:aws:eks:eu-west-1:111122223333:cluster/prod@acme
  cluster:
    server: https://old.example.com
contexts:
- name: renamed
  context:
    cluster: arn:aws:eks:eu-west-1:111122223333:cluster/prod@acme
    user: team-prod
    extensions:
    - name: kube-cloud-auth/sync
      extension:
        version: 1
        team: acme
        context: team-prod
        flags:
        - role-arn
users:
- name: team-prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: kube-cloud-auth
      args: [eks, --cluster-name, prod, --region, eu-west-1, --profile, default, --role-arn, "arn:aws:iam::111122223333:role/reader"]
