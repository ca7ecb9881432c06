package released_test

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/headroom/headroom/internal/cli"
	"github.com/headroom/headroom/test/released"
)

func TestFlags(t *testing.T) {
	root := cli.New("headroom")
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.Version = "any" // A test has none, and without one there is no --version.
	released.Keep(t, "flags.txt", append(cobraFlags("headroom", root), serverFlags(t)...))
}

// cobraFlags reads the commands themselves, since help leaves out deprecated flags and commands, which still work.
func cobraFlags(path string, command *cobra.Command) []string {
	lines := []string{path}
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	add := func(flag *pflag.Flag) {
		line := path + " --" + flag.Name
		if flag.Shorthand != "" {
			lines = append(lines, path+" -"+flag.Shorthand+" is --"+flag.Name)
		}
		if flag.NoOptDefVal == "" {
			line += " VALUE"
		}
		lines = append(lines, line)
	}
	command.LocalFlags().VisitAll(add)
	command.InheritedFlags().VisitAll(add)
	for _, sub := range command.Commands() {
		for _, name := range append([]string{sub.Name()}, sub.Aliases...) {
			lines = append(lines, cobraFlags(path+" "+name, sub)...)
		}
	}
	return lines
}

var flagInHelp = regexp.MustCompile(`(?m)^  (-\S+)( \S)?`)

// serverFlags builds the programs and asks for help, since they define their flags in main and in libraries.
func serverFlags(t *testing.T) (lines []string) {
	root, bin := released.Root(t), t.TempDir()
	// go test repeats a cached result unless something that the test itself has opened changes.
	for _, source := range []string{"go.mod", "cmd", "internal", "pkg"} {
		must(t, filepath.WalkDir(filepath.Join(root, source), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", bin, "./cmd/...")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	programs, err := os.ReadDir(bin)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, program := range programs {
		help := exec.CommandContext(ctx, filepath.Join(bin, program.Name()), "-h")
		help.Env = []string{"HOME=" + bin} // One that starts in spite of -h must find no cluster.
		output, err := help.CombinedOutput()
		if err != nil {
			t.Fatalf("%s -h: %v: %s", program.Name(), err, output)
		}
		name := strings.TrimSuffix(program.Name(), ".exe")
		if lines = append(lines, name+" -h"); name == "headroom" {
			continue
		}
		for _, match := range flagInHelp.FindAllStringSubmatch(string(output), -1) {
			if match[2] != "" {
				match[1] += " VALUE"
			}
			lines = append(lines, name+" "+match[1])
		}
	}
	return lines
}
