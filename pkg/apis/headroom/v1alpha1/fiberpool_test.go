package v1alpha1

import (
	"slices"
	"testing"
)

func TestHomeSizes(t *testing.T) {
	for _, c := range []struct {
		homes, size, limit int32
		want               []int32
	}{
		{0, 100, 100, nil},
		{2, 100, 300, []int32{100, 100}},
		{3, 100, 250, []int32{100, 100, 50}},
		{6, 2, 10, []int32{2, 2, 2, 2, 1, 1}},
		{5, 1, 2, []int32{1, 1}},
		{2, -1, 10, []int32{1, 1}},
		{2, 1 << 30, 1 << 30, []int32{4095, 1}},
	} {
		spec := FiberPoolSpec{Homes: c.homes, HomeSize: c.size, MaxFibers: c.limit}
		if got := spec.HomeSizes(); !slices.Equal(got, c.want) {
			t.Errorf("%+v: sizes = %v", c, got)
		}
	}
}
