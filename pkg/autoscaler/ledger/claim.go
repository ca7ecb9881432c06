package ledger

// Claim is the pods that a Revision wants, by rank. Room goes to needed pods first, then to promised ones, then to spare ones.
// It is stored for other autoscaler replicas, so its JSON is a format to keep.
type Claim struct {
	// Needed are the pods that stock Knative would ask for.
	Needed int32 `json:"needed"`
	// Promised are those that a floor adds, such as an inherited size.
	Promised int32 `json:"promised,omitempty"`
	// Spare are those that a buffer adds.
	Spare int32 `json:"spare,omitempty"`
	// Standing is the part of Promised that a setting asks for without an end. It gives way after the spare pods.
	Standing int32 `json:"standing,omitempty"`
	// UnusedSince is the Unix time of its last request, if its one spare pod is kept warm. Such a pod gives way even to other spare ones.
	UnusedSince int64 `json:"unusedSince,omitempty"`
	// KeepsRoom means that the pods which run give way to no other pod. They still heed a quota and the spare-limit.
	KeepsRoom bool `json:"keepsRoom,omitempty"`
	// Moving means that traffic is moving to or from the Revision. Its quota is then full by design,
	// so even a needed pod is asked for only once it would be admitted.
	Moving bool `json:"-"`
}

// Total is the pods of all ranks.
func (c Claim) Total() int32 { return c.Needed + c.Promised + c.Spare }

// Unbuffered is the needed and promised pods.
func (c Claim) Unbuffered() int32 { return c.Needed + c.Promised }

// Firm is the pods that never give way on the nodes.
func (c Claim) Firm() int32 { return c.Unbuffered() - c.Standing }

// Warm reports whether it is for a pod that is kept warm.
func (c Claim) Warm() bool { return c.UnusedSince != 0 }

// Keeping returns the Claim as other pods meet it while so many of its own run.
func (c Claim) Keeping(running int32) Claim {
	if !c.KeepsRoom {
		return c
	}
	needed := c.Needed
	if c.Spare > 0 {
		needed = max(needed, min(running, c.Total()))
	}
	promised := max(c.Unbuffered(), needed)
	return Claim{Needed: needed, Promised: promised - needed, Spare: c.Total() - promised, Moving: c.Moving}
}

// less takes pods off the top.
func (c Claim) less(pods int32) Claim {
	beyondSpare := max(pods-c.Spare, 0)
	c.Spare, c.Promised, c.Standing = max(c.Spare-pods, 0), c.Promised-beyondSpare, max(c.Standing-beyondSpare, 0)
	return c
}

// cutTo returns the Ceilings that keep it to so many pods, as far as spare and standing ones can go.
func (c Claim) cutTo(pods int32) Ceilings {
	if c.Standing == 0 {
		return Ceilings{unlimited, pods}
	}
	return Ceilings{max(pods, c.Firm()), pods}
}

// AsStock reports whether the Claim is met whatever the room, as on stock Knative.
func (c Claim) AsStock() bool { return c.Total() == c.Needed && !c.Moving }

// exceeds reports whether the Claim could get room that another could not.
func (c Claim) exceeds(o Claim) bool {
	return c.Needed > o.Needed || c.Unbuffered() > o.Unbuffered() || c.Total() > o.Total()
}
