// A module of its own, so that users of Headroom do not depend on these tools.
module github.com/headroom/headroom/hack/apidiff

go 1.25.0

require (
	golang.org/x/exp v0.0.0-20260112195511-716be5621a96
	golang.org/x/tools v0.41.0
)
