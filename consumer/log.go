package consumer

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const logEvery = 30 * time.Second

// A quietLog writes each kind of line at most once in logEvery, and then says how
// many it left out. Events are the record that misses nothing.
type quietLog struct {
	logger *slog.Logger
	mu     sync.Mutex
	kinds  map[lineKind]*lineCount
}

type lineKind struct {
	text   string // a constant, which bounds the map
	worker *worker
}

type lineCount struct {
	writtenAt time.Time
	skipped   int
}

func newQuietLog(logger *slog.Logger) *quietLog {
	return &quietLog{logger: logger, kinds: map[lineKind]*lineCount{}}
}

// warn and error take a nil worker for a line about the whole queue.
func (l *quietLog) warn(text string, w *worker, args ...any) {
	l.write(slog.LevelWarn, lineKind{text, w}, args)
}

func (l *quietLog) error(text string, w *worker, args ...any) {
	l.write(slog.LevelError, lineKind{text, w}, args)
}

func (l *quietLog) write(level slog.Level, kind lineKind, args []any) {
	skipped, ok := l.admit(kind, time.Now())
	if !ok {
		return
	}
	if kind.worker != nil {
		args = append([]any{"worker", kind.worker.Type}, args...)
	}
	if skipped > 0 {
		args = append(args, "skipped", skipped)
	}
	l.logger.Log(context.Background(), level, kind.text, args...)
}

func (l *quietLog) admit(kind lineKind, now time.Time) (skipped int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.kinds[kind]
	if last != nil {
		if now.Sub(last.writtenAt) < logEvery {
			last.skipped++
			return 0, false
		}
		skipped = last.skipped
	}
	l.kinds[kind] = &lineCount{writtenAt: now}
	return skipped, true
}
