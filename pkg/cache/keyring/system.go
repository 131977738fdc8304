package keyring

import (
	"errors"
	"os"
	"runtime"
	"strings"

	oskeyring "github.com/zalando/go-keyring"
)

const service = "kube-cloud-auth"

type backend interface {
	// get returns "" for an item that does not exist.
	get(account string) (item string, err error)
	set(account, item string) error
}

type systemKeyring struct{}

func (systemKeyring) get(account string) (string, error) {
	if err := checkSessionBus(); err != nil {
		return "", err
	}
	item, err := oskeyring.Get(service, account)
	if errors.Is(err, oskeyring.ErrNotFound) {
		return "", nil
	}
	return item, err
}

func (systemKeyring) set(account, item string) error {
	if err := checkSessionBus(); err != nil {
		return err
	}
	return oskeyring.Set(service, account, item)
}

// checkSessionBus keeps the D-Bus library from searching for a bus: it would set
// a variable in this process, or start a daemon that nothing ever stops.
func checkSessionBus() error {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return nil
	}
	if address := os.Getenv("DBUS_SESSION_BUS_ADDRESS"); address == "" || strings.HasPrefix(address, "autolaunch:") {
		return errors.New("there is no session bus (DBUS_SESSION_BUS_ADDRESS is not set)")
	}
	return nil
}
