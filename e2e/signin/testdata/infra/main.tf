terraform {
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}

variable "server" { type = string }
variable "ca_file" { type = string }
variable "name" { type = string }

# Without these there is no exec block.
variable "plugin_args" {
  type    = list(string)
  default = null
}

provider "kubernetes" {
  host                   = var.server
  cluster_ca_certificate = file(var.ca_file)

  dynamic "exec" {
    for_each = var.plugin_args == null ? [] : [var.plugin_args]
    content {
      api_version = "client.authentication.k8s.io/v1"
      command     = "kube-cloud-auth"
      args        = exec.value
    }
  }
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name = var.name
  }
  data = {
    greeting = "hello from ${var.name}"
  }
}
