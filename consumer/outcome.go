package consumer

// OutcomeOf says what a handler's error asks for, so that middleware can tell a
// [Snooze] from a failure. It cannot tell [Cancelled], which it reports as [Failed].
func OutcomeOf(err error) Outcome { return judge(err, nil).outcome }
