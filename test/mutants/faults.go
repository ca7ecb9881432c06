package main

// fault is a statement to run after a line of the product. The line is found by its text in any file, so it may move.
type fault struct{ name, after, statement string }

var faults = []fault{
	{"the inherited size is halved", "count := r.countFor(plan.Expected())", "count = (count + 1) / 2"},
	{"old Revisions keep their buffer", "func (f *facts) spare(", "if r.buffered && f.Revision.Initialized && !f.expectsTraffic() { return buffer.For(f.Revision.Settings.Buffer, base) }"},
	{"auto's buffer is doubled", "wanted := f.autoSpare(r, base)", "wanted.Count *= 2"},
	{"busy pods are removed first", "loads := d.loadsOf(ctx, pods)", "for uid := range loads { loads[uid] *= -1 }"},
	{"a new Revision is not held", "holds := report != nil", "holds = false"},
	{"a hold outlasts the pods' start", "func (p Plan) grow(", "return p"},
	{"an inherited size never ends", "func (p Plan) settle(", "return p"},
	{"missing data counts as no load", "func (f *facts) trusts(", "return true"},
	{"spare pods ignore quotas", "func (c *Claimant) Claim(", "s.Quotas = nil"},
	{"spare pods keep their nodes", "func (a Allowance) onNodes(", "yield = Yield{}"},
	{"a buffer is one pod short", "spare := buffer.For(b, base)", "spare.Count = max(spare.Count-1, 0)"},
	{"service-min-scale is ignored", "func serviceFloor(", "return nil"},
	{"explain leaves out the buffer", "d.Gain, d.Auto, d.Mode, d.Ranks =", "d.Pods.Total = max(d.Pods.Total-d.Pods.Buffer, 0)"},
	{"observe mode acts", "func InForce(", "if s.Mode == settings.Observe { s.Mode = settings.Active }"},
}
