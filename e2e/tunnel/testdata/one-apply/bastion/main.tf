# The outputs are unknown until this is applied, as with a real bastion.
variable "values" { type = map(string) }

resource "terraform_data" "this" {
  input = var.values
}

output "user" { value = terraform_data.this.output["user"] }
output "address" { value = terraform_data.this.output["address"] }
output "host_key" { value = terraform_data.this.output["host_key"] }
output "private_key" { value = terraform_data.this.output["private_key"] }
