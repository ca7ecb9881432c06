//go:build e2e

package prometheus

import (
	"bytes"
	"maps"
	"math"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/headroom/headroom/test/internal/kit"
)

// series has a value for each scrapePeriod.
type series struct {
	name   string
	labels model.LabelSet
	from   time.Time
	values []float64
}

func field(to []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), content)
}

// encode returns a TimeSeries of the remote-write protocol.
func (s series) encode() (message []byte) {
	labels := s.labels.Merge(model.LabelSet{model.MetricNameLabel: model.LabelValue(s.name)})
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		message = field(message, 1, field(field(nil, 1, []byte(name)), 2, []byte(labels[name])))
	}
	for i, value := range s.values {
		sample := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(value))
		at := s.from.Add(time.Duration(i) * scrapePeriod).UnixMilli()
		message = field(message, 2, protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(at)))
	}
	return message
}

// start returns the URL of a Prometheus that has the series. It starts only if the alerts are sound.
func start(t *testing.T, all []series) string {
	free := kit.Must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	_ = free.Close()
	config := write(t, "config.yaml", "rule_files: ["+filepath.Join(kit.Root(), "config", "monitoring", "alerts.yaml")+"]\nglobal: {evaluation_interval: 1000d}")
	// With blocks this long, it takes samples that are days apart.
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address,
		"--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=30d", "--storage.tsdb.max-block-duration=30d")
	var request []byte
	output := &bytes.Buffer{}
	server.Stderr = output
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() { _ = server.Wait(); close(ended) }()
	t.Cleanup(func() { <-ended })
	for _, s := range all {
		request = field(request, 1, s.encode())
	}
	for deadline := time.After(time.Minute); ; {
		response, err := http.Post("http://"+address+"/api/v1/write", "application/x-protobuf", bytes.NewReader(snappy.Encode(nil, request)))
		if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent {
			return "http://" + address
		}
		select {
		case <-ended:
			t.Fatalf("Prometheus has ended:\n%s", output)
		case <-deadline:
			t.Fatalf("Prometheus takes no samples: %v, %v", response, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
