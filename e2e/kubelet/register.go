package kubelet

import (
	"context"
	"fmt"
	"net"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const nodeManifest = `{
	"apiVersion": "v1", "kind": "Node", "metadata": {"name": "fake"},
	"status": {
		"addresses": [{"type": "InternalIP", "address": %q}],
		"daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}
	}
}`

const podManifest = `{
	"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "` + Pod + `"},
	"spec": {"nodeName": "fake", "containers": [{"name": "` + Container + `", "image": "none"}]}
}`

// register creates the node and a running pod on it, as a kubelet and a scheduler would.
func register(ctx context.Context, admin *rest.Config, address *net.TCPAddr) error {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(admin))
	if err != nil {
		return err
	}
	const pods = "/api/v1/namespaces/" + Namespace + "/pods"
	for _, request := range []*rest.Request{
		client.Post().AbsPath("/api/v1/nodes").Body(fmt.Appendf(nil, nodeManifest, address.IP, address.Port)),
		client.Post().AbsPath(pods).Body([]byte(podManifest)),
		client.Patch(types.MergePatchType).AbsPath(pods, Pod, "status").Body([]byte(`{"status": {"phase": "Running"}}`)),
	} {
		if err := request.Do(ctx).Error(); err != nil {
			return err
		}
	}
	return nil
}
