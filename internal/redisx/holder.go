package redisx

// A Holder is embedded in breaker.Store, so that this module can reach a store's Conn through
// [Of] while the store exports nothing for it.
type Holder struct{ conn *Conn }

// Hold returns the Holder of conn.
func Hold(conn *Conn) Holder { return Holder{conn} }

func (h Holder) heldConn() *Conn { return h.conn }

// Of returns the Conn of a *breaker.Store, or nil if the store has no Redis client.
func Of(store interface{ heldConn() *Conn }) *Conn {
	if conn := store.heldConn(); conn != nil && conn.Client != nil {
		return conn
	}
	return nil
}
