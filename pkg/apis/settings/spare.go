package settings

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/headroom/headroom/internal/base/scalar"
)

// none turns off what a farther level has set.
const none = "none"

func parseKeepWarm(text string) (time.Duration, error) {
	const year = 365 * 24 * time.Hour
	if strings.EqualFold(text, none) {
		return 0, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > year {
		return 0, errors.New("it must be none, or a duration of up to 8760h, such as 2h")
	}
	return d, nil
}

func parseSpareLimit(text string) (*SpareLimit, error) {
	if strings.EqualFold(text, none) {
		return nil, nil
	}
	limit := &SpareLimit{corev1.ResourceList{}}
	for item := range strings.SplitSeq(text, ",") {
		name, amount, _ := strings.Cut(item, "=")
		name, amount = strings.TrimPrefix(strings.TrimSpace(name), "requests."), strings.TrimSpace(amount)
		quantity := scalar.Quantity(amount)
		if len(validation.IsQualifiedName(name)) > 0 || quantity.IsZero() && amount != "0" {
			return nil, fmt.Errorf("%.40q is no resource with a quantity, as in nvidia.com/gpu=4, pods=20", strings.TrimSpace(item))
		}
		limit.Most[corev1.ResourceName(name)] = quantity
	}
	return limit, nil
}
