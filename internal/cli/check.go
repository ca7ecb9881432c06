package cli

import (
	"cmp"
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
	command := &cobra.Command{
		Use:   "check -f FILE",
		Short: "Check the autoscaling annotations and ConfigMaps in manifests",
		Long: `Check the autoscaling annotations and ConfigMaps in manifests, before they are applied.

It reads Knative Services, Configurations and Revisions, config-autoscaler, config-fibers and the
Operator's KnativeServing, in YAML or JSON, and skips other objects. It needs no cluster, and exits with 1 on any problem.`,
		RunE: func(command *cobra.Command, more []string) error {
			// A shell makes several arguments of -f *.yaml.
			if paths = append(paths, more...); len(paths) == 0 {
				return errors.New("name a file or a folder with -f, or standard input with -f -")
			}
			var set manifest.Set
			for _, path := range paths {
				readManifests(&set, path, command.InOrStdin())
			}
			problems := set.Check()
			for _, problem := range problems {
				say(command.OutOrStdout(), "%v", problem)
			}
			if len(problems) > 0 {
				return fmt.Errorf("problems found: %d", len(problems))
			}
			say(command.OutOrStdout(), "No problems. Objects checked: %d; of other kinds, skipped: %d.", set.Checked(), set.Skipped())
			return nil
		},
	}
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "a `FILE`, a folder to search, or - for standard input; may be repeated")
	return command
}

func readManifests(set *manifest.Set, root string, stdin io.Reader) {
	if root == "-" {
		set.Read("standard input", stdin, true)
		return
	}
	read := func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		set.Read(path, file, path == root)
		return nil
	}
	info, err := os.Stat(root)
	if err == nil && !info.IsDir() {
		err = read(root)
	} else if err == nil {
		found := errors.New("the folder has no .yaml, .yml or .json file")
		err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
				return fs.SkipDir
			case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
				return nil
			}
			found = nil
			return read(filepath.Join(root, path))
		})
		err = cmp.Or(err, found)
	}
	if err != nil {
		set.Fail(root, err)
	}
}
