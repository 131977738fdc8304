terraform {
  required_providers {
    kubecloudauth = { source = "mirror.invalid/local/kubecloudauth" }
    kubernetes    = { source = "registry.terraform.io/hashicorp/kubernetes" }
    helm          = { source = "registry.terraform.io/hashicorp/helm" }
  }
}

variable "name" { type = string }
variable "pause" { type = number }

resource "kubernetes_config_map_v1" "before" {
  metadata {
    name = "${var.name}-before"
  }

  provisioner "local-exec" {
    command = "sleep ${var.pause}"
  }
}

resource "kubernetes_config_map_v1" "after" {
  metadata {
    name = "${var.name}-after"
  }
  depends_on = [kubernetes_config_map_v1.before]
}

resource "helm_release" "chart" {
  name       = "${var.name}-chart"
  chart      = "./chart"
  depends_on = [kubernetes_config_map_v1.before]
}
