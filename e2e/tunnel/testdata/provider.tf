terraform {
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}

variable "server" { type = string }
variable "proxy_url" { type = string }
variable "ca_file" { type = string }
variable "plugin_args" { type = list(string) }
variable "name" { type = string }

provider "kubernetes" {
  host                   = var.server
  cluster_ca_certificate = file(var.ca_file)
  proxy_url              = var.proxy_url

  exec {
    api_version = "client.authentication.k8s.io/v1"
    command     = "kube-cloud-auth"
    args        = concat(var.plugin_args, ["--server", var.server, "--proxy-url", var.proxy_url])
  }
}
