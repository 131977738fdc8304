package gcpapi

import "golang.org/x/sys/windows/registry"

// productName returns what the firmware calls this machine.
func productName() string {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `HARDWARE\DESCRIPTION\System\BIOS`, registry.QUERY_VALUE)
	if err != nil {
		return ""
	}
	defer key.Close()
	name, _, _ := key.GetStringValue("SystemProductName")
	return name
}
