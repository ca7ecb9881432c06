// Command conformance runs Knative Serving's autoscaling tests on the stock autoscaler and on Headroom, and prints
// both results. It fails if stock passes a test that Headroom does not. hack/conformance.sh builds the tests.
package main

import (
	"flag"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/headroom/headroom/test/internal/kit"
)

const replicas, buckets = 2, 4

// suites names the tests of each of Knative's packages.
var suites = map[string][]string{
	"e2e": {
		"TestAutoscaleUpDownUp", "TestAutoscaleUpCountPods", "TestRPSBasedAutoscaleUpCountPods", "TestAutoscaleSustaining",
		"TestTargetBurstCapacity", "TestTargetBurstCapacityMinusOne", "TestTargetBurstCapacityZero", "TestFastScaleToZero",
		"TestActivationScale", "TestInitScalePositive", "TestMinScale", "TestMinScaleTransition",
		"TestMinScaleAnnotationChange", "TestRollbackBYOName",
	},
	"ha": {"TestAutoscalerHA"},
}

var verdict = regexp.MustCompile(`(?m)^--- (PASS|FAIL|SKIP): (\S+)`)

func main() {
	only := flag.String("only", "", "run on one autoscaler: stock or headroom")
	pattern := flag.String("run", "", "run the tests whose names match this regular expression")
	flag.Parse()
	c := kit.ConnectProgram()
	chosen, err := regexp.Compile(*pattern)
	c.Check(err)
	if !slices.Contains([]string{"", "stock", "headroom"}, *only) {
		c.Fatalf("-only must be stock or headroom")
	}
	c.Kubectl("create", "namespace", "serving-tests")
	c.Replicate(replicas, buckets)

	var stock, ours map[string]string
	if *only != "headroom" {
		stock = run(c, "stock", chosen)
	}
	if *only != "stock" {
		c.SetImage(kit.Headroom)
		ours = run(c, "headroom", chosen)
	}

	fmt.Println("\n| Test | Stock | Headroom |\n| --- | --- | --- |")
	var lost []string
	for _, test := range slices.Concat(suites["e2e"], suites["ha"]) {
		if !chosen.MatchString(test) {
			continue
		}
		fmt.Printf("| %s | %s | %s |\n", test, stock[test], ours[test])
		if ours != nil && ours[test] != "pass" && (stock == nil || stock[test] == "pass") {
			lost = append(lost, test)
		}
	}
	if lost != nil {
		c.Fatalf("Headroom does not pass %s", strings.Join(lost, ", "))
	}
}

// run returns each chosen test's verdict on the autoscaler that is installed.
func run(c *kit.Cluster, name string, chosen *regexp.Regexp) map[string]string {
	folder, verdicts := filepath.Join(kit.Root(), "bin", "conformance"), map[string]string{}
	for _, suite := range slices.Sorted(maps.Keys(suites)) {
		tests := slices.DeleteFunc(slices.Clone(suites[suite]), func(test string) bool { return !chosen.MatchString(test) })
		if len(tests) == 0 {
			continue
		}
		path := filepath.Join(folder, name+"-"+suite+".log")
		c.Logf("Running test/%s on %s; the output goes to %s", suite, name, path)
		log := kit.Must(os.Create(path))
		command := exec.Command(filepath.Join(folder, suite+".test"), "-test.v", "-test.parallel=5", "-test.timeout=30m",
			"-test.run=^("+strings.Join(tests, "|")+")$", "-disable-logstream", "-dockerrepo="+os.Getenv("HEADROOM_IMAGES"), "-tag=test",
			"-ingressendpoint="+kit.Must(url.Parse(os.Getenv("HEADROOM_INGRESS"))).Hostname(),
			fmt.Sprint("-replicas=", replicas), fmt.Sprint("-buckets=", buckets))
		// The tests would map port 80 to this Service's node port. It has no port 80, so that stays.
		command.Env = append(os.Environ(), "SYSTEM_NAMESPACE="+kit.System, "GATEWAY_NAMESPACE_OVERRIDE="+kit.System, "GATEWAY_OVERRIDE=autoscaler")
		command.Stdout, command.Stderr = log, log
		if err := command.Run(); err != nil {
			c.Logf("test/%s: %v", suite, err)
		}
		c.Check(log.Close())
		for _, test := range tests {
			verdicts[test] = "did not finish"
		}
		for _, match := range verdict.FindAllStringSubmatch(string(kit.Must(os.ReadFile(path))), -1) {
			verdicts[match[2]] = strings.ToLower(match[1])
		}
	}
	return verdicts
}
