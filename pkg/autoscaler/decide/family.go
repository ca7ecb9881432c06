package decide

// Family is how a Revision stands among those of its Configuration. Pinned is always known. The rest
// matters, and is filled in, only during a move or while the Revision has no ready pod.
type Family struct {
	// Pinned means that a Route sends it traffic by name, not as the latest Revision.
	Pinned bool
	// Awaited means that it has never been Ready, and that a Route would send it traffic once it was Ready.
	Awaited bool
	// Wanted is the minimum size of such a Revision that has failed, and 0 for any other.
	Wanted int32
	// KeepsOne means that Knative would put a pod back if it had none.
	KeepsOne bool
	// Newer means that there is a newer Revision that has neither failed nor has only crashing pods.
	Newer bool
	// NewerBlocked means that such a Revision's pods are refused, or wait for a node.
	NewerBlocked bool
	// Successor is such a Revision, if it is taking all of this one's traffic, or an older one that is being warmed for it.
	Successor Successor
	// OlderBlocked means that an older Revision waits for room for its min-scale, and that this one has never been Ready.
	OlderBlocked bool
	// NewerPaced means that such a Revision takes this one's traffic in a rollout that Headroom paces.
	NewerPaced bool
	// ReadyPods counts those of all the Revisions, this one included.
	ReadyPods int32
	// Still means that no pod of any of them starts or drains, and that no room is being made for one.
	Still bool
	// FirstPodsMissing counts the pods that paced successors lack room for before they can turn Ready.
	FirstPodsMissing int32
	// Rivals means that another Service waits for the same room, and so may get what is freed for a paced successor.
	Rivals bool
}

// Successor has the pods of a Revision that takes another's traffic.
type Successor struct {
	// Wanted counts those that it asks for, or is sized for if they are more. While other Services wait for the room, it counts only those that it has.
	Wanted, Ready int32
	Held          bool
}
