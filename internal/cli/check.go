package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/headroom/headroom/internal/cli/manifest"
)

func newCheck() *cobra.Command {
	var paths []string
	var output string
	command := &cobra.Command{
		Use:   "check -f FILE",
		Short: "Check the autoscaling annotations and ConfigMaps in manifests",
		Long: `Check the autoscaling annotations and ConfigMaps in manifests, before they are applied.

It reads Knative Services, Configurations and Revisions, KServe's InferenceServices, Namespaces,
config-autoscaler, config-fibers and the Operator's KnativeServing, in YAML or JSON, and skips
other objects. It needs no cluster, and exits with 1 on any problem.`,
		RunE: func(command *cobra.Command, more []string) error {
			// A shell makes several arguments of -f *.yaml.
			if paths = append(paths, more...); len(paths) == 0 {
				return errors.New("name a file or a folder with -f, or standard input with -f -")
			}
			if err := checkOutput(output); err != nil {
				return err
			}
			var set manifest.Set
			for _, path := range paths {
				readManifests(&set, path, command.InOrStdin())
			}
			problems := append([]manifest.Problem{}, set.Check()...)
			return findings{set.Checked(), set.Skipped(), problems}.print(command.OutOrStdout(), output)
		},
	}
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "a `FILE`, a folder to search, or - for standard input; may be repeated")
	command.Flags().StringVarP(&output, "output", "o", "text", "the `FORMAT`: text or json")
	return command
}

// findings are the output of headroom check. Their JSON is a format to keep.
type findings struct {
	Checked  int                `json:"checked"`
	Skipped  int                `json:"skipped"`
	Problems []manifest.Problem `json:"problems"`
}

func (f findings) print(w io.Writer, output string) (err error) {
	counts := fmt.Sprintf("Objects checked: %d; of other kinds, skipped: %d.", f.Checked, f.Skipped)
	switch {
	case output == "json":
		err = printJSON(w, f)
	case len(f.Problems) > 0:
		for _, problem := range f.Problems {
			say(w, "%v", problem)
		}
		say(w, "%s", counts)
	case f.Checked == 0:
		say(w, "Nothing here has autoscaling settings; --help lists the kinds that do. For a chart, pipe in helm template. %s", counts)
	default:
		say(w, "No problems. %s", counts)
	}
	if len(f.Problems) > 0 {
		return fmt.Errorf("problems found: %d", len(f.Problems))
	}
	return err
}

func readManifests(set *manifest.Set, root string, stdin io.Reader) {
	if root == "-" {
		set.Read("standard input", stdin, true)
		return
	}
	read := func(path string) {
		file, err := os.Open(path)
		if err != nil {
			set.Fail(path, errors.Unwrap(err))
			return
		}
		defer file.Close()
		set.Read(path, file, path == root)
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		read(root)
		return
	}
	found := false
	_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error { // It notes each error, and goes on.
		switch {
		case err != nil:
			set.Fail(filepath.Join(root, path), errors.Unwrap(err))
		case entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			found = true
			read(filepath.Join(root, path))
		}
		return nil
	})
	if !found {
		set.Fail(root, errors.New("the folder has no .yaml, .yml or .json file"))
	}
}
