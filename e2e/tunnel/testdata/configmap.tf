resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name = var.name
  }
}
