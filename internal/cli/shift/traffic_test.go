package shift

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// parse reads targets such as "v1=90#tag =10". The one without a name follows the latest Revision.
func parse(text string) (ts targets) {
	for field := range strings.FieldsSeq(text) {
		name, rest, _ := strings.Cut(field, "=")
		number, tag, _ := strings.Cut(rest, "#")
		percent, _ := strconv.ParseInt(number, 10, 64)
		t := target(name, percent)
		t.Tag = tag
		ts = append(ts, t)
	}
	return ts
}

func format(ts targets) string {
	var fields []string
	for _, t := range ts {
		fields = append(fields, strings.TrimSuffix(fmt.Sprintf("%s=%d#%s", t.RevisionName, percentOf(t), t.Tag), "#"))
	}
	return strings.Join(fields, " ")
}

func TestTheNewTraffic(t *testing.T) {
	for name, c := range map[string]struct {
		before, to string
		percent    int64
		deploying  bool
		want       string
	}{
		"a rollback":                   {"=100", "v1", 100, false, "v1=100"},
		"tags stay":                    {"=100#new v2=0#two v1=0#one", "v1", 100, false, "v2=0#two v1=100#one =0#new"},
		"in proportion":                {"v1=10 v2=30 =60", "v1", 40, false, "v1=40 v2=20 =40"},
		"rounding":                     {"v2=67 =33", "v1", 90, false, "v2=7 =3 v1=90"},
		"lowering":                     {"v1=50 v2=10 =40", "v3", 10, false, "v1=75 v2=15 =10"},
		"to nothing":                   {"v1=50 =50", "v3", 0, false, "v1=100"},
		"a promotion goes on to later": {"v1=90 =10", "v3", 100, false, "=100"},
		"but not in a deploy":          {"v1=90 =10", "v3", 100, true, "v3=100"},
		"a name stays a name":          {"=0#next v1=100", "v3", 20, false, "v1=80 v3=20 =0#next"},
		"back to the latest":           {"v1=50 v3=50", Latest, 100, false, "=100"},
		"two targets of one Revision":  {"v1=0#one v1=20 v2=80", "v1", 50, false, "v1=0#one v1=50 v2=50"},
		"none to take the rest":        {"=100 v1=0#one", "v3", 30, false, "none takes the other 70%"},
	} {
		p, service := plan{revision: strings.Replace(c.to, Latest, "v3", 1)}, serviceWith(c.before, "v3")
		err := (&Shift{To: c.to, Percent: c.percent}).planTraffic(&p, service, c.deploying)
		if got := format(p.traffic); got != c.want && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
		if got := format(service.Spec.Traffic); got != c.before {
			t.Errorf("%s: the Service that was read has become %q", name, got)
		}
	}
}
