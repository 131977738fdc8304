package keyring_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/godbus/dbus/v5"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

const (
	secretService = "org.freedesktop.secrets"
	loginKeyring  = dbus.ObjectPath("/org/freedesktop/secrets/collection/login")

	// With no service directories, the bus starts nothing by itself.
	busConfig = `<busconfig>
  <type>session</type>
  <listen>%s</listen>
  <policy context="default">
    <allow send_destination="*"/>
    <allow receive_sender="*"/>
    <allow own="*"/>
  </policy>
</busconfig>`
)

// A desktopSession is a user's private session bus.
type desktopSession struct {
	t       *testing.T
	user    *lab.User
	address string
	bus     *dbus.Conn
}

func startSession(t *testing.T, user *lab.User) *desktopSession {
	t.Helper()
	socket := filepath.Join(lab.TempDir(t), "bus")
	d := &desktopSession{t: t, user: user, address: "unix:path=" + socket}
	config := user.WriteFile("bus.conf", fmt.Sprintf(busConfig, d.address))
	daemon := lab.StartDaemon(t, user.Command(lab.Tool(t, "dbus-daemon"), "--nofork", "--config-file", config))
	daemon.WaitUntil(t, func() bool {
		var err error
		d.bus, err = dbus.Connect(d.address)
		return err == nil
	})
	t.Cleanup(func() { d.bus.Close() })
	user.Setenv("DBUS_SESSION_BUS_ADDRESS=" + d.address)
	return d
}

// startKeyring starts gnome-keyring, unlocked, with its files in the user's home.
func (d *desktopSession) startKeyring() *lab.Daemon {
	d.t.Helper()
	lab.Eventually(d.t, "an earlier keyring to leave the bus", func() bool { return !d.keyringIsOnBus() })
	cmd := d.user.Command(lab.Tool(d.t, "gnome-keyring-daemon"), "--foreground", "--components=secrets", "--unlock")
	cmd.Env = append(cmd.Env, "XDG_RUNTIME_DIR="+lab.TempDir(d.t))
	cmd.Stdin = strings.NewReader("a made-up password")
	daemon := lab.StartDaemon(d.t, cmd)
	daemon.WaitUntil(d.t, func() bool {
		locked, err := d.bus.Object(secretService, loginKeyring).GetProperty("org.freedesktop.Secret.Collection.Locked")
		return err == nil && locked.Value() == false
	})
	return daemon
}

func (d *desktopSession) keyringIsOnBus() (owned bool) {
	d.check(d.bus.BusObject().Call("org.freedesktop.DBus.NameHasOwner", 0, secretService).Store(&owned))
	return owned
}

func (d *desktopSession) lockKeyring() {
	d.t.Helper()
	d.check(d.service().Call("org.freedesktop.Secret.Service.Lock", 0, []dbus.ObjectPath{loginKeyring}).Err)
}

// ignoreDialogs simulates a user who never answers the password dialog. The
// result becomes true when the keyring opens one.
func (d *desktopSession) ignoreDialogs() *atomic.Bool {
	d.t.Helper()
	opened := new(atomic.Bool)
	d.check(d.bus.ExportMethodTable(map[string]any{
		"BeginPrompting": func(dbus.ObjectPath) *dbus.Error {
			opened.Store(true)
			return nil
		},
	}, "/org/gnome/keyring/Prompter", "org.gnome.keyring.internal.Prompter"))
	_, err := d.bus.RequestName("org.gnome.keyring.SystemPrompter", dbus.NameFlagDoNotQueue)
	d.check(err)
	return opened
}

// items returns what the plugin has put in the unlocked keyring.
func (d *desktopSession) items() (unlocked []dbus.ObjectPath) {
	d.t.Helper()
	var locked []dbus.ObjectPath
	attributes := map[string]string{"service": lab.Plugin}
	d.check(d.service().Call("org.freedesktop.Secret.Service.SearchItems", 0, attributes).Store(&unlocked, &locked))
	return unlocked
}

// encryptionKey returns the value of the plugin's only item.
func (d *desktopSession) encryptionKey() string {
	d.t.Helper()
	items := d.items()
	if len(items) != 1 {
		d.t.Fatalf("the keyring has %d items, want 1", len(items))
	}
	var output dbus.Variant
	var session dbus.ObjectPath
	d.check(d.service().Call("org.freedesktop.Secret.Service.OpenSession", 0, "plain", dbus.MakeVariant("")).Store(&output, &session))
	var secret struct {
		Session           dbus.ObjectPath
		Parameters, Value []byte
		ContentType       string
	}
	d.check(d.bus.Object(secretService, items[0]).Call("org.freedesktop.Secret.Item.GetSecret", 0, session).Store(&secret))
	return string(secret.Value)
}

func (d *desktopSession) deleteItems() {
	d.t.Helper()
	for _, item := range d.items() {
		d.check(d.bus.Object(secretService, item).Call("org.freedesktop.Secret.Item.Delete", 0).Err)
	}
}

// connectionsDuring counts the programs that connect to the bus while run runs.
func (d *desktopSession) connectionsDuring(run func()) int {
	d.t.Helper()
	before := d.nextConnectionNumber()
	run()
	return d.nextConnectionNumber() - before - 1
}

// dbus-daemon names its connections :1.0, :1.1 and so on.
func (d *desktopSession) nextConnectionNumber() (number int) {
	d.t.Helper()
	probe, err := dbus.Connect(d.address)
	d.check(err)
	defer probe.Close()
	_, err = fmt.Sscanf(probe.Names()[0], ":1.%d", &number)
	d.check(err)
	return number
}

func (d *desktopSession) service() dbus.BusObject {
	return d.bus.Object(secretService, "/org/freedesktop/secrets")
}

func (d *desktopSession) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}
