package fakesqs

import "time"

// PutInFlight receives n messages at once, which the protocol would take
// thousands of calls to do.
func (q *Queue) PutInFlight(n int) {
	q.server.mu.Lock()
	defer q.server.mu.Unlock()
	q.take(&poll{limit: n, visibility: time.Hour}, time.Now())
}
