package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// BenchmarkSimulate times the command beside that of the latest release.
func BenchmarkSimulate(b *testing.B) {
	folder := b.TempDir()
	run := func(b *testing.B, command ...string) {
		b.Helper()
		if output, err := exec.CommandContext(b.Context(), command[0], command[1:]...).CombinedOutput(); err != nil {
			b.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
	run(b, "../../hack/build-released.sh", folder, "headroom")
	run(b, "go", "build", "-o", filepath.Join(folder, "headroom"), "../../cmd/headroom")
	days, err := readDays("days/servegen-m-mid.csv", 0, 1)
	if err != nil {
		b.Fatal(err)
	}
	for name, requests := range map[string][]simulator.Request{
		"five days":     days.Requests,
		"98 days apart": {{Duration: 1}, {Arrival: (98 * day).Seconds(), Duration: 1}},
	} {
		file := filepath.Join(folder, "trace.csv")
		if err := os.WriteFile(file, asCSV(requests), 0o600); err != nil {
			b.Fatal(err)
		}
		for _, program := range []string{"released-headroom", "headroom"} {
			b.Run(name+"/"+program, func(b *testing.B) {
				for b.Loop() {
					run(b, filepath.Join(folder, program), "simulate", "--trace", file, "--startup", "2m", "--set", "scale-buffer=auto", "--json")
				}
			})
		}
	}
}
