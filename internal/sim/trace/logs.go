package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// loggedAt is the field for the time that kubectl logs --timestamps puts before a line. A request is logged when it ends.
const loggedAt = "logged_at"

var (
	// kubectlPrefix matches what --prefix and --timestamps add, or the container runtime in its own files.
	kubectlPrefix = regexp.MustCompile(`^(?:\[pod/[^\]]+\] )?(?:(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)) (?:std(?:out|err) F )?)?`)
	// envoyLine matches Envoy's default format, and Istio's, which has more fields after the flags and at the end.
	envoyLine = regexp.MustCompile(`^\[(?P<start_time>\d[^\]]+)\] "(?P<method>\S+) (?P<path>.*?) (?P<protocol>\S+)" (?P<response_code>\d+|-) (?P<response_flags>\S+) (?:.*? )??` +
		`(?P<bytes_received>\d+) (?P<bytes_sent>\d+) (?P<duration>\d+|-) (?P<upstream_service_time>\d+|-) ` +
		`"(?P<x_forwarded_for>[^"]*)" "(?P<user_agent>.*?)" "(?P<request_id>[^"]*)" "(?P<authority>[^"]*)" "(?P<upstream_host>[^"]*)"(?: (?P<upstream_cluster>\S+))?`)
	// combinedLine matches the format of nginx and Apache, with what ingress-nginx or Traefik adds to it, or with nginx's times, bare or named.
	combinedLine = regexp.MustCompile(`^(?P<remote_addr>\S+) (?:- \[\S+\] )?\S+ \S+ \[(?P<time_local>\d[^\]]+)\] "(?P<method>[^ "]*) ?(?P<path>[^"]*?)(?: HTTP/[\d.]+)?" (?P<status>\d+|-) \S+(?: "[^"]*" "(?P<user_agent>[^"]*)")?` +
		`(?: \d+ (?P<request_time>[\d.]+) \[(?P<proxy_upstream_name>[^\]]*)\] \[[^\]]*\] ` + tries(`\S+`) + ` ` + tries(`[\d-]+`) + ` (?P<upstream_response_time>` + tries(`[\d.-]+`) + `) ` +
		`| \d+ "(?P<router>[^"]*)" "[^"]*" (?P<request_time>\d+ms)` +
		`|(?: "[^"]*")? (?P<request_time>\d+\.\d{3})(?: (?P<upstream_response_time>` + tries(`[\d.-]+`) + `))?(?: |$)` +
		`|.*? (?:rt|request_time)="?(?P<request_time>[\d.]+)(?:.*? (?:urt|upstream_response_time)="?(?P<upstream_response_time>` + tries(`[\d.-]+`) + `))?)?`)
	// balancerLine matches the log of an Application Load Balancer of AWS. It has -1 for a request that reached no target.
	balancerLine = regexp.MustCompile(`^(?:https?|h2|grpcs|wss?) (?P<time>\d\S+) \S+ \S+ \S+ \S+ (?:(?P<target_processing_time>[\d.]+)|-1) \S+ (?P<status>\S+) \S+ \d+ \d+ ` +
		`"(?P<method>\S+) \w+://(?P<host>[^/ ]*)(?P<path>\S*) [^"]*" "(?P<user_agent>[^"]*)"`)
	textLines = []*regexp.Regexp{envoyLine, combinedLine, balancerLine}
	// queue-proxy's default template escapes text for JavaScript, whose \' is no JSON.
	scriptEscapes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`)
)

// tries matches a value for each server that nginx has tried.
func tries(value string) string { return value + `(?:(?:,| :) ` + value + `)*` }

func splitPrefix(line []byte) (stamp, body []byte) {
	prefix := kubectlPrefix.FindSubmatch(line)
	return prefix[1], line[len(prefix[0]):]
}

// isLog reports whether the head of a file has a line of an access log. A proxy writes other lines too, above all at its start.
func isLog(head []byte) bool {
	for line := range bytes.Lines(head) {
		if !bytes.ContainsRune(line, '"') {
			continue
		}
		stamp, body := splitPrefix(line)
		has := func(name string) bool { return bytes.Contains(body, []byte(`"`+name+`"`)) }
		if bytes.HasPrefix(body, []byte("{")) && (stamp != nil || has("httpRequest") || has("start_time") && has("response_code") || has("upstream_response_time") || has("StartUTC") || has("handled request")) ||
			slices.ContainsFunc(textLines, func(format *regexp.Regexp) bool { return format.Match(body) }) {
			return true
		}
	}
	return false
}

// readLog leaves out the lines that are no requests, and counts them.
func (t *table) readLog(text *bufio.Reader) error {
	var widest fields
	t.isLog = true
	err := eachLine(text, func(number int, content []byte) error {
		stamp, body := splitPrefix(content)
		row := logFields(body)
		if stamp != nil && row != nil {
			row[loggedAt] = string(stamp)
		}
		found, err := t.addFields(row)
		if !found {
			if t.leftOut.lines++; t.leftOut.firstLine == 0 {
				t.leftOut.firstLine = number
			}
			if len(row) > len(widest) {
				widest = row
			}
		}
		return err
	})
	switch {
	case err != nil || t.columns != nil:
		return err
	case widest["httpRequest.latency"] != "" && widest[loggedAt] == "" && t.options.TimeColumn == "":
		return errors.New("queue-proxy's request log has no times of its own: get it with kubectl logs --timestamps")
	}
	return t.noHeader(slices.Sorted(maps.Keys(widest)))
}

// logFields returns nil for a line that is neither JSON nor in a known text format.
func logFields(body []byte) fields {
	row := fields{}
	if bytes.HasPrefix(body, []byte("{")) {
		if row.flatten([]byte(scriptEscapes.Replace(string(body))), "") != nil {
			return nil
		}
		return row
	}
	for _, format := range textLines {
		match := format.FindStringSubmatch(string(body))
		if match == nil {
			continue
		}
		for i, name := range format.SubexpNames()[1:] {
			row[name] = cmp.Or(match[i+1], row[name])
		}
		if value, timed := row["target_processing_time"]; timed && value == "" {
			return nil
		}
		return row
	}
	return nil
}

// isProbe tells the checks of Kubernetes and Knative, which the autoscaler does not count, by their user agent.
func isProbe(agent string) bool {
	return strings.HasPrefix(agent, "kube-probe/") || strings.HasPrefix(agent, "Knative-") && strings.HasSuffix(agent, "-Probe")
}
