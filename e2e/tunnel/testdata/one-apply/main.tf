# The test adds the provider blocks from the manual.
terraform {
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes" }
    helm       = { source = "hashicorp/helm" }
  }
}

variable "name" { type = string }
variable "eks" { type = map(string) }
variable "bastion" { type = map(string) }

module "eks" {
  source = "./eks"
  values = var.eks
}

module "bastion" {
  source = "./bastion"
  values = var.bastion
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name = var.name
  }
}

resource "helm_release" "settings" {
  name  = "${var.name}-chart"
  chart = "../chart"
}
