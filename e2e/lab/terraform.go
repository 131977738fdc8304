package lab

import (
	"fmt"
	"path/filepath"
	"strings"
)

// AddProvider makes the user's Terraform and OpenTofu find the provider with a
// source such as "example/demo" in dir. No `init` is needed, or possible.
//
// A user who has either tool starts with hashicorp/kubernetes and hashicorp/helm.
func (u *User) AddProvider(source, dir string) {
	u.t.Helper()
	// Unlike a mirror, an override is neither copied nor hashed, at 100 MB each.
	u.providers = append(u.providers, fmt.Sprintf("    %q = %q\n", source, dir))
	config := "provider_installation {\n  dev_overrides {\n" + strings.Join(u.providers, "") + "  }\n}\n"
	u.Setenv("TF_CLI_CONFIG_FILE=" + u.WriteFile("providers.tfrc", config))
}

func (u *User) setUpTerraform() {
	u.t.Helper()
	u.Setenv("CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color")
	for _, source := range []string{"hashicorp/kubernetes", "hashicorp/helm"} {
		dirs, err := filepath.Glob(filepath.Join(Root(u.t), ".tools/lab/plugins/*", source, "*/*"))
		if err != nil || len(dirs) == 0 {
			u.t.Fatalf("the %s provider is missing; run: scripts/tools.sh lab", source)
		}
		u.AddProvider(source, dirs[0])
	}
}
