//go:build !windows

package gcpapi

import "os"

// productName returns what the firmware calls this machine, where Linux says.
func productName() string {
	name, _ := os.ReadFile("/sys/class/dmi/id/product_name")
	return string(name)
}
