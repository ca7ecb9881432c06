// Command apidiff compares a module's pkg/ with export files, or writes one. hack/apidiff.sh runs it.
//
// The command in golang.org/x/exp takes a type that has moved behind an alias for another
// type, and looks no further. This one gives the same library all of pkg/ as one package.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
)

func main() {
	log.SetFlags(0)
	root := flag.String("root", ".", "the module's folder")
	record := flag.Bool("record", false, "write the files instead of comparing with them")
	if flag.Parse(); flag.NArg() == 0 {
		log.Fatal("usage: apidiff [-root FOLDER] [-record] FILE...")
	}
	do := compare
	if *record {
		do = write
	}
	module, packages, err := load(*root)
	if err != nil {
		log.Fatal(err)
	}
	var errs []error
	for _, file := range flag.Args() {
		errs = append(errs, do(file, flatten(module, packages, *record)))
	}
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
}

// load returns the module's path, and the packages under pkg/ that another module can import.
func load(root string) (module string, packages []*types.Package, err error) {
	list := exec.Command("go", "list", "-export", "-f", "{{if .GoFiles}}{{.Module.Path}} {{.ImportPath}} {{.Export}}{{end}}", "./pkg/...")
	list.Dir, list.Stderr = root, os.Stderr
	output, err := list.Output()
	if err != nil {
		return "", nil, fmt.Errorf("building pkg/: %w", err)
	}
	exports := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for line := range strings.Lines(string(output)) {
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if len(fields) < 3 || strings.Contains(fields[1]+"/", "/internal/") {
			continue
		}
		module, exports[fields[1]] = fields[0], fields[2]
		p, err := compiled.Import(fields[1])
		if err != nil {
			return "", nil, err
		}
		packages = append(packages, p)
	}
	return module, packages, nil
}

func write(file string, api *types.Package) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(gcexportdata.Write(packer, token.NewFileSet(), api), packer.Close()); err != nil {
		return err
	}
	return os.WriteFile(file, packed.Bytes(), 0o644)
}

func read(file string) (*types.Package, error) {
	packed, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return gcexportdata.Read(unpacked, token.NewFileSet(), map[string]*types.Package{}, flatPath)
}

func compare(file string, api *types.Package) error {
	released, err := read(file)
	if err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	var broken []string
	for _, change := range apidiff.Changes(released, api).Changes {
		if !change.Compatible {
			broken = append(broken, strings.ReplaceAll(change.Message, exportedPrefix, "pkg/"))
		}
	}
	if broken == nil {
		return nil
	}
	slices.Sort(broken)
	return fmt.Errorf("incompatible with %s:\n  %s", file, strings.Join(broken, "\n  "))
}
