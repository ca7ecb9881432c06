package autoscaler

import (
	"context"
	"strings"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/logging"

	"github.com/headroom/headroom/internal/knative/release"
)

// withBucketAddresses returns the context for Knative's stat forwarder, which puts each bucket's leader behind a Service.
// The one built in here writes Endpoints, and since 1.22 stock's writes an EndpointSlice. The Service uses both, so
// writing another kind than stock's would leave a dead address there after each swap of the image.
func withBucketAddresses(ctx context.Context, knative release.Release) context.Context {
	if knative.Known() && !knative.UsesSlices() {
		return ctx
	}
	return context.WithValue(ctx, kubeclient.Key{}, slicingClient{kubeclient.Get(ctx), logging.FromContext(ctx)})
}

type slicingClient struct {
	kubernetes.Interface
	logger *zap.SugaredLogger
}

func (c slicingClient) CoreV1() corev1client.CoreV1Interface {
	return slicingCore{c.Interface.CoreV1(), c}
}

type slicingCore struct {
	corev1client.CoreV1Interface
	client slicingClient
}

func (c slicingCore) Endpoints(namespace string) corev1client.EndpointsInterface {
	return slicingEndpoints{c.CoreV1Interface.Endpoints(namespace), c.client.DiscoveryV1().EndpointSlices(namespace), c.client.logger}
}

//nolint:staticcheck // Deprecated, but what the forwarder writes.
type endpoints = corev1.Endpoints

// slicingEndpoints writes an EndpointSlice in place of Endpoints. Without the right to, the release is an older one after all.
type slicingEndpoints struct {
	corev1client.EndpointsInterface
	slices discoveryclient.EndpointSliceInterface
	logger *zap.SugaredLogger
}

func (s slicingEndpoints) Create(ctx context.Context, bucket *endpoints, options metav1.CreateOptions) (*endpoints, error) {
	if err := s.replaceWithSlice(ctx, bucket); !apierrors.IsForbidden(err) {
		return bucket, err
	}
	return s.EndpointsInterface.Create(ctx, bucket, options)
}

func (s slicingEndpoints) Update(ctx context.Context, bucket *endpoints, options metav1.UpdateOptions) (*endpoints, error) {
	if err := s.replaceWithSlice(ctx, bucket); !apierrors.IsForbidden(err) {
		return bucket, err
	}
	return s.EndpointsInterface.Update(ctx, bucket, options)
}

func (s slicingEndpoints) replaceWithSlice(ctx context.Context, bucket *endpoints) error {
	// The forwarder gives one address and one port.
	address, port := bucket.Subsets[0].Addresses[0].IP, bucket.Subsets[0].Ports[0]
	family := discoveryv1.AddressTypeIPv4
	if strings.Contains(address, ":") {
		family = discoveryv1.AddressTypeIPv6
	}
	slice := discoveryapply.EndpointSlice(bucket.Name, bucket.Namespace).
		WithLabels(map[string]string{discoveryv1.LabelServiceName: bucket.Name}).
		WithAddressType(family).
		WithEndpoints(discoveryapply.Endpoint().WithAddresses(address).
			WithConditions(discoveryapply.EndpointConditions().WithReady(true).WithServing(true).WithTerminating(false))).
		WithPorts(discoveryapply.EndpointPort().WithName(port.Name).WithPort(port.Port).WithProtocol(port.Protocol))
	if _, err := s.slices.Apply(ctx, slice, metav1.ApplyOptions{FieldManager: component, Force: true}); err != nil {
		return err
	}
	// An error would make the forwarder end the process.
	if err := s.Delete(ctx, bucket.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		s.logger.Warnf("The Endpoints %s of an earlier release may keep a dead address: %v", bucket.Name, err)
	}
	return nil
}
