package trace

import (
	"bufio"
	"bytes"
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
	// queue-proxy's default template escapes text for JavaScript, whose \' is no JSON.
	scriptEscapes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`)
)

func splitPrefix(line []byte) (stamp, body []byte) {
	prefix := kubectlPrefix.FindSubmatch(line)
	return prefix[1], line[len(prefix[0]):]
}

// isLog reports whether the head of a file has a line of an access log. A proxy writes other lines too, above all at its start.
func isLog(head []byte) bool {
	for line := range bytes.Lines(head) {
		if !bytes.ContainsAny(line, "{[") {
			continue
		}
		stamp, body := splitPrefix(line)
		has := func(name string) bool { return bytes.Contains(body, []byte(`"`+name+`"`)) }
		if bytes.HasPrefix(body, []byte("{")) && (stamp != nil || has("httpRequest") || has("start_time") && has("response_code")) || envoyLine.Match(body) {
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

// logFields returns nil for a line that is neither JSON nor Envoy's text.
func logFields(body []byte) fields {
	row := fields{}
	if bytes.HasPrefix(body, []byte("{")) {
		if row.flatten([]byte(scriptEscapes.Replace(string(body))), "") != nil {
			return nil
		}
		return row
	}
	match := envoyLine.FindStringSubmatch(string(body))
	if match == nil {
		return nil
	}
	for i, name := range envoyLine.SubexpNames()[1:] {
		row[name] = match[i+1]
	}
	return row
}

// isProbe tells the checks of Kubernetes and Knative, which the autoscaler does not count, by their user agent.
func isProbe(agent string) bool {
	return strings.HasPrefix(agent, "kube-probe/") || strings.HasPrefix(agent, "Knative-") && strings.HasSuffix(agent, "-Probe")
}
