# The outputs are unknown until this is applied, as with a real cluster.
variable "values" { type = map(string) }

resource "terraform_data" "this" {
  input = var.values
}

output "cluster_name" { value = terraform_data.this.output["cluster_name"] }
output "cluster_endpoint" { value = terraform_data.this.output["cluster_endpoint"] }
output "cluster_certificate_authority_data" { value = terraform_data.this.output["cluster_certificate_authority_data"] }
