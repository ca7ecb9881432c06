// Package cli is the headroom command.
package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set by hack/release.sh. Without it, the module's version stands.
var version string

// New returns the root command of a program that was started under the given name.
func New(program string) *cobra.Command {
	root := &cobra.Command{
		Use: "headroom", Short: "Tools for Headroom, the autoscaler that has capacity ready before the traffic", SilenceUsage: true, Version: version,
	}
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		root.Version = info.Main.Version
	}
	if host, plugin := strings.CutSuffix(strings.TrimSuffix(filepath.Base(program), ".exe"), "-headroom"); plugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: host + " headroom"}
	}
	root.AddCommand(newSimulate(), newExplain(kubeconfigFlags), newCheck(), newDoctor(kubeconfigFlags), newScale(kubeconfigFlags), newShift(kubeconfigFlags))
	return root
}

func oneService(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one Knative Service: %s", command.UseLine())
	}
	return nil
}

func checkOutput(format string) error {
	if format != "text" && format != "json" {
		return fmt.Errorf("--output must be text or json, not %q", format)
	}
	return nil
}

// say writes a line of output. If that fails there is nowhere to tell of it, so the error is dropped.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }

// printAs writes a result in a format that checkOutput has passed.
func printAs(format string, w io.Writer, result fmt.Stringer) error {
	if format == "json" {
		return printJSON(w, result)
	}
	_, err := io.WriteString(w, result.String())
	return err
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
