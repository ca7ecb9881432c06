package usage

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAbsurdReportsAreNoAnswer(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{
		PodIP: "127.0.0.1", ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}}
	for homes, believed := range map[string]bool{
		`"a":{"held":4096,"peak":4096,"running":4096}`: true,
		`"a":{"held":-1}`:                         false,
		`"a":{"peak":2147483647}`:                 false,
		`"a":{"running":2147483647}`:              false,
		`"` + strings.Repeat("a", 1<<20) + `":{}`: false,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"homes":{`+homes+`}}`) }))
		if _, err := Collect(t.Context(), []*corev1.Pod{pod}, server.Listener.Addr().(*net.TCPAddr).Port, 1); (err == nil) != believed {
			t.Errorf("%.50s: %v", homes, err)
		}
		server.Close()
	}
}
