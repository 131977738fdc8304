//go:build unix

package doctor_test

import (
	"strings"
	"testing"
)

func TestTheHintForAnOldAPIVersionWorks(t *testing.T) {
	for wrapper, converts := range map[string]bool{"aws-vault": true, "team-login": false} {
		e := newTestEnv(t)
		e.entry.APIVersion, e.entry.Command = "client.authentication.k8s.io/v1alpha1", wrapper
		e.entry.Args = strings.Fields("exec dev -- aws eks get-token --cluster-name prod")
		r := e.doctor()
		want(t, r, 2, "client.authentication.k8s.io/v1beta1")
		e.Run("kubeconfig", "convert")
		if fixed := !strings.Contains(e.Run("doctor").Stdout, "v1alpha1"); fixed != converts || strings.Contains(r.Stdout, "kubeconfig convert") != converts {
			t.Errorf("%s: convert fixes it: %v, and doctor said:\n%s", wrapper, fixed, r.Stdout)
		}
	}
}

// Pulumi writes this variable into its entries, and client-go overwrites it.
func TestAnEntrysExecInfoDoesNotStopAHelper(t *testing.T) {
	e := newTestEnv(t)
	path, _ := e.recordingProgram("helper", string(e.dev.ProcessJSON()))
	e.Write(".aws/config", "[profile dev]\ncredential_process = "+path+"\n")
	e.setEntryEnv("AWS_PROFILE=dev", `KUBERNETES_EXEC_INFO={"apiVersion": "client.authentication.k8s.io/v1beta1"}`)
	want(t, e.doctor(), 0, e.dev.ARN, "--cache-opaque would reuse", "In exchange")

	e.entry.Args = append(e.entry.Args, "--cache-opaque")
	if r := e.doctor(); r.Code != 0 || strings.Contains(r.Stdout, "In exchange") {
		t.Errorf("got %+v", r)
	}
}
