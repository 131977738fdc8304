resource "kubernetes_job_v1" "migrate" {
  metadata {
    name = var.name
  }
  spec {
    template {
      metadata {}
      spec {
        restart_policy = "Never"
        container {
          name  = "migrate"
          image = "none"
        }
      }
    }
  }
  wait_for_completion = false

  provisioner "local-exec" {
    command = "kubectl wait --for=condition=complete --timeout=5m job/${self.metadata[0].name}"
  }
}
