// Package kit drives the cluster that hack/cluster.sh provides, for the e2e tests, the demo and the measurements.
package kit

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	servingclient "knative.dev/serving/pkg/client/clientset/versioned"
)

// System is Knative's namespace.
const System = "knative-serving"

// T is the part of testing.T that the kit uses.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	Context() context.Context
}

// Cluster is the test cluster, as one test sees it.
type Cluster struct {
	T
	Config  *rest.Config
	Kube    kubernetes.Interface
	Serving servingclient.Interface
	Dynamic dynamic.Interface
}

// Connect refuses any cluster but one that hack/cluster.sh has prepared.
func Connect(t T) *Cluster {
	t.Helper()
	if os.Getenv("HEADROOM_IMAGES") == "" {
		t.Fatalf("There is no test cluster: run this under hack/cluster.sh.")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		t.Fatalf("Reading KUBECONFIG: %v", err)
	}
	config.QPS, config.Burst, config.WarningHandler = 500, 1000, rest.NoWarnings{}
	return &Cluster{t, config, kubernetes.NewForConfigOrDie(config), servingclient.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)}
}

// Image returns the reference of one of the images that the cluster has.
func Image(name string) string { return os.Getenv("HEADROOM_IMAGES") + "/" + name + ":test" }

// Root returns the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Check ends the test on an error.
func (c *Cluster) Check(err error) {
	c.Helper()
	if err != nil {
		c.Fatalf("%v", err)
	}
}

// Must returns the value, for a call whose failure is the cluster's and no finding.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// TryKubectl runs kubectl and returns its output.
func TryKubectl(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "kubectl", args...)
	var problems bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &problems
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &problems)
	}
	return strings.TrimSpace(string(output)), nil
}

// Kubectl runs kubectl, which must succeed, and returns its output.
func (c *Cluster) Kubectl(args ...string) string {
	c.Helper()
	return c.Pipe("", args...)
}

// Pipe is Kubectl with standard input.
func (c *Cluster) Pipe(input string, args ...string) string {
	c.Helper()
	output, err := TryKubectl(input, args...)
	c.Check(err)
	return output
}

var koReference = regexp.MustCompile(`ko://\S+/([a-z-]+)`)

// Manifests returns the repository's files that match a pattern, with the cluster's images.
func Manifests(pattern string) string {
	var documents []string
	for _, file := range Must(filepath.Glob(filepath.Join(Root(), pattern))) {
		documents = append(documents, koReference.ReplaceAllString(string(Must(os.ReadFile(file))), Image("$1")))
	}
	return strings.Join(documents, "\n---\n")
}

// Eventually waits until check returns nil.
func (c *Cluster) Eventually(timeout time.Duration, check func() error) {
	c.Helper()
	deadline := time.Now().Add(timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) || c.Context().Err() != nil {
			c.Fatalf("After %v: %v", timeout, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// Consistently fails unless check returns nil for the whole time.
func (c *Cluster) Consistently(duration time.Duration, check func() error) {
	c.Helper()
	for start := time.Now(); time.Since(start) < duration; time.Sleep(250 * time.Millisecond) {
		if err := check(); err != nil {
			c.Fatalf("Only for %v of %v: %v", time.Since(start).Round(time.Second), duration, err)
		}
	}
}

// Equal returns an error that describes a difference, or nil.
func Equal[V comparable](what string, got, want V) error {
	if got != want {
		return fmt.Errorf("%s is %v, want %v", what, got, want)
	}
	return nil
}

// Background returns a context that lasts through the test's clean-up.
func (c *Cluster) Background() context.Context { return context.WithoutCancel(c.Context()) }
