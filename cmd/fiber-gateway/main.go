// Command fiber-gateway is the container of a fiber Revision. It serves each
// request from a fiber on one of the homes in the Revision's FiberPool.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/signals"

	"github.com/headroom/headroom/internal/fiber/gateway"
	"github.com/headroom/headroom/internal/fiber/sidecar"
	"github.com/headroom/headroom/internal/fiber/usage"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// shutdownTimeout is short, because Knative signals a container only after its requests have drained.
const shutdownTimeout = 20 * time.Second

func main() {
	var o gateway.Options
	flag.DurationVar(&o.AcquireTimeout, "acquire-timeout", 3*time.Second, "how long a request may take to find a home, and again to clone there")
	flag.IntVar(&o.QueueLimit, "queue-limit", 10000, "the most requests that may wait for a fiber")
	flag.StringVar(&o.Issuer.URL, "caller-grants-url", "https://fiberd-k8s-controller.fiberd-system.svc:8443/v1/caller-grants", "where tokens come from")
	flag.StringVar((*string)(&o.Issuer.Identity), "certificate-dir", "/var/run/fiber-caller", "the folder with tls.crt, tls.key and ca.crt")
	flag.Parse()
	if err := run(sidecar.Logger(signals.NewContext(), "fiber-gateway"), o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o gateway.Options) error {
	revision := os.Getenv("K_REVISION")
	if revision == "" {
		return errors.New("K_REVISION is not set: the gateway must be the container of a Knative Revision")
	}
	if o.AcquireTimeout <= 0 || o.QueueLimit <= 0 {
		return errors.New("-acquire-timeout and -queue-limit must be positive")
	}
	// Failing here keeps the Revision from taking traffic that it could not serve.
	if _, err := o.Issuer.Identity.TLSConfig(""); err != nil {
		return err
	}
	access := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	cfg, err := access.ClientConfig()
	if err != nil {
		return err
	}
	if o.Namespace, _, err = access.Namespace(); err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return err
	}
	o.Logger = logging.FromContext(ctx)
	g := gateway.New(o)

	// The watch goes on during shutdown, when requests may still need a home.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	pools := kube.FiberPools.In(client, o.Namespace).Cache(metav1.ListOptions{FieldSelector: "metadata.name=" + revision})
	pools.OnChange(func(*v1alpha1.FiberPool) { g.SetPool(pools.Get(o.Namespace, revision)) })
	go pools.Run(background)
	// Without the right to watch it stays unready, and the log says why.
	if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return pools.Err() == nil, nil }) != nil {
		return pools.Err()
	}
	return serve(ctx, g)
}

func serve(ctx context.Context, g *gateway.Gateway) error {
	requests := &http.Server{Addr: ":" + cmp.Or(os.Getenv("PORT"), "8080"), Handler: g, Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute}
	requests.Protocols.SetHTTP1(true)
	requests.Protocols.SetUnencryptedHTTP2(true)
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+usage.Path, g.ServeUsage)
	reports := &http.Server{Addr: fmt.Sprint(":", usage.Port), Handler: routes, ReadHeaderTimeout: time.Minute}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(requests.ListenAndServe)
	group.Go(reports.ListenAndServe)
	<-ctx.Done()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	err := requests.Shutdown(deadline)
	g.Close(deadline)
	_ = reports.Close()
	if served := group.Wait(); !errors.Is(served, http.ErrServerClosed) {
		return served
	}
	return err
}
