// Mutants tests the virtual cluster's judge. It plants faults in Headroom, and sees whether generated seeds alone catch them.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

func main() {
	seeds, only := flag.Int("seeds", 300, "how many seeds may try to catch each fault"), flag.String("only", "", "plant only the faults with this in their name")
	flag.Parse()
	if err := run(*seeds, *only); err != nil {
		log.Fatal(err)
	}
}

func run(seeds int, only string) error {
	folder, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	tests, err := build(folder)
	if err != nil {
		return err
	}
	var tried, caught int
	for _, f := range faults {
		if !strings.Contains(f.name, only) {
			continue
		}
		harm, err := catch(tests, f, seeds)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		if tried++; harm == "" {
			fmt.Printf("MISSED  %s\n", f.name)
		} else {
			caught++
			fmt.Printf("caught  %s: %s\n", f.name, harm)
		}
	}
	if fmt.Printf("%d of %d faults are caught within %d seeds\n", caught, tried, seeds); tried == 0 || 10*caught < 9*tried {
		return errors.New("nine in ten must be")
	}
	return nil
}

// build compiles test/promise with the faults laid over the sources, and returns the program.
func build(folder string) (string, error) {
	root, err := os.Getwd()
	if err != nil {
		return "", err
	}
	files, err := plant(root, faults)
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range files {
		overlay.Replace[path] = filepath.Join(folder, fmt.Sprint(len(overlay.Replace), ".go"))
		err = errors.Join(err, os.WriteFile(overlay.Replace[path], []byte(source), 0o600))
	}
	text, _ := json.Marshal(overlay) // Strings always encode.
	overlayFile, program := filepath.Join(folder, "overlay.json"), filepath.Join(folder, "promise.test")
	if err = errors.Join(err, os.WriteFile(overlayFile, text, 0o600)); err != nil {
		return "", err
	}
	if output, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlayFile, "-o", program, "./test/promise").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the faults of test/mutants/faults.go: %w\n%s", err, output)
	}
	return program, nil
}

var harmLine = regexp.MustCompile(`Seed (\d+) does harm.*`)

// catch returns the first harm that a fault does to a seed which is clean without it, or "".
func catch(tests string, f fault, seeds int) (string, error) {
	for first := 1; first <= seeds; {
		harm, seed, err := firstHarm(tests, f.name, first, seeds-first+1)
		if harm == "" {
			return "", err
		}
		if anyway, _, err := firstHarm(tests, "", seed, 1); anyway == "" {
			return harm, err
		}
		first = seed + 1
	}
	return "", nil
}

// firstHarm plays seeds as make test does. A run that fails in another way, as by a panic, is an error and no catch.
func firstHarm(tests, fault string, first, seeds int) (harm string, seed int, err error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	command := exec.CommandContext(ctx, tests, "-test.v", "-test.run=Generated", fmt.Sprint("-seed=", first), fmt.Sprint("-seeds=", seeds))
	var output bytes.Buffer
	command.Env, command.Stderr = append(os.Environ(), faultVariable+"="+fault), os.Stderr
	pipe, err := command.StdoutPipe()
	if err = errors.Join(err, command.Start()); err != nil {
		return "", 0, err
	}
	for lines := bufio.NewScanner(io.TeeReader(pipe, &output)); harm == "" && lines.Scan(); {
		if found := harmLine.FindStringSubmatch(lines.Text()); found != nil {
			seed, _ = strconv.Atoi(found[1]) // It is all digits.
			harm = found[0]
			stop()
		}
	}
	if err := command.Wait(); err != nil && harm == "" {
		return "", 0, fmt.Errorf("%w\n%s", err, &output)
	}
	return harm, seed, nil
}
