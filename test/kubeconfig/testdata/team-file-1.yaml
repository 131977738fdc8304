name: acme                      # marks the contexts that this file owns
eks:                            # each item is one search
- sso-session: acme
  start-url: https://acme.awsapps.com/start
  sso-region: eu-west-1
  region: [eu-west-1, us-east-2]
  sso-role: ReadOnly
  alias: "{{.AccountName}}-{{.Name}}"
  exclude: sandbox-*
- sso-session: acme
  sso-account: 001122223333
  region: eu-west-1
  sso-role: Admin
  alias: "{{.AccountName}}-{{.Name}}-admin"
gke:
- project: [shop, data]
  alias: "{{.Project}}-{{.Name}}"
clusters:                       # the first rule that matches applies
- account: 001122223333
  name: prod-*
  bastion: ssm://tag:Name=bastion
- project: data
  bastion: dev@bastion.example.com
  ssh-host-key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f
  internal-ip: true
