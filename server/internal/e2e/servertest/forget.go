package servertest

// Stored returns all that the database and Redis hold, as text.
func (c *Cluster) Stored() string { return c.Dump() + c.dumpRedis() }
