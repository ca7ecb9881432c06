package trace

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

var (
	errEmpty     = errors.New("is empty")
	errNoNumber  = errors.New("is not a number, or a duration such as 250ms")
	errAmbiguous = errors.New("can be read in two ways: set --decimal-mark")

	// A mark before exactly three digits may be a decimal mark or a thousands separator.
	eitherWay    = regexp.MustCompile(`^-?[1-9]\d{0,2}[.,]\d{3}$`)
	commaGroups  = regexp.MustCompile(`^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
	pointGroups  = regexp.MustCompile(`^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$`)
	clockPattern = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)$`)
	timeOfDay    = regexp.MustCompile(`^\d\d?:\d\d`)
	groupSpaces  = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
)

// numbers reads the numbers of one file, which must agree on their decimal mark.
type numbers struct {
	// mark is the one that the user has named, or 0.
	mark byte
	// commaIsUsual means that the file has semicolons between its cells, as where the comma is the decimal mark.
	commaIsUsual bool
	// sawPoint and sawComma tell which have been read as a decimal mark.
	sawPoint, sawComma bool
	// grouped is a number such as 1.234 in a file with semicolons, whose point may separate thousands.
	grouped string
	// ungrouped means that a number such as 1.5 has shown the point to be that file's decimal mark after all.
	ungrouped bool
}

// seconds reads a number of units, a duration such as 1.5s, or a time such as 0:01:30.
func (n *numbers) seconds(text string, unit time.Duration) (float64, error) {
	value, err := n.decimal(text)
	if !errors.Is(err, errNoNumber) {
		if unit > 0 {
			value *= unit.Seconds()
		}
		return value, err
	}
	if clock := clockPattern.FindStringSubmatch(text); clock != nil {
		text = clock[1] + "h" + clock[2] + "m" + strings.Replace(clock[3], ",", ".", 1) + "s"
	}
	if d, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); err == nil {
		return d.Seconds(), nil
	}
	// Such as queue-proxy's 1.2e-05s, or Grafana's 1.5 mins.
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	if word := strings.ToLower(text[len(number):]); units[word] > 0 || word == "min" {
		value, err := n.decimal(strings.TrimSpace(number))
		return value * cmp.Or(units[word], time.Minute).Seconds(), err
	}
	return 0, errNoNumber
}

// whole reads a count, in which a mark before three digits can only separate thousands.
func (n *numbers) whole(text string) (float64, error) {
	if strings.ContainsAny(text, ".,") && eitherWay.MatchString(text) {
		text = strings.NewReplacer(".", "", ",", "").Replace(text)
	}
	return n.decimal(text)
}

// decimal reads a number, and notes which decimal mark it has.
func (n *numbers) decimal(text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && n.mark != ',':
		point := strings.IndexByte(text, '.') >= 0
		if n.sawPoint = n.sawPoint || point; point && n.commaIsUsual && n.mark == 0 && !n.ungrouped {
			n.grouped, n.ungrouped = text, !eitherWay.MatchString(text)
		}
	default:
		plain, ambiguous := n.plain(groupSpaces.Replace(text))
		if ambiguous {
			return 0, errAmbiguous
		}
		value, err = strconv.ParseFloat(plain, 64)
	}
	switch {
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
		return 0, errNoNumber
	case n.mark == 0 && n.sawPoint && n.sawComma:
		return 0, errors.New("has another decimal mark than a number before it: set --decimal-mark")
	}
	return value, nil
}

// plain rewrites a number with separators as ParseFloat takes it.
func (n *numbers) plain(text string) (_ string, ambiguous bool) {
	mark := n.mark
	switch {
	case mark != 0:
	case !eitherWay.MatchString(text):
		if mark = '.'; !commaGroups.MatchString(text) && (strings.Contains(text, ",") || pointGroups.MatchString(text)) {
			mark = ','
		}
	case strings.Contains(text, ".") || n.sawPoint:
		mark = '.'
	case n.sawComma || n.commaIsUsual:
		mark = ','
	default:
		return "", true
	}
	if mark == '.' {
		if commaGroups.MatchString(text) {
			text = strings.ReplaceAll(text, ",", "")
		}
		return text, false
	}
	if pointGroups.MatchString(text) {
		text = strings.ReplaceAll(text, ".", "")
	}
	text = strings.Replace(text, ",", ".", 1)
	if _, err := strconv.ParseFloat(text, 64); err == nil && strings.Contains(text, ".") {
		n.sawComma = true
	}
	return text, false
}
