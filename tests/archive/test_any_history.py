"""Whatever happens to an archive, in whatever order, two things hold.

Nothing that a person wrote is lost or on another video, and no unchanged video is captioned twice.
"""

import os
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, chdir, suppress
from itertools import count
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cliptell.archive import identity
from cliptell.archive.archive import Archive
from cliptell.archive.identity import fingerprint_of
from cliptell.archive.index import Index
from cliptell.rows.file import ResultFile
from tests.archive.pretend import Killed, Model, caption, film, load, save, shots_of, signature

names = st.sampled_from(["v/a.mp4", "v/b.mp4", "v/sub/a.mp4", "v/é, c.mp4", "away/a.mp4"])
picks = st.integers(0, 50)
has_rows = precondition(lambda self: self.records())


class History(RuleBasedStateMachine):
    @initialize(format=st.sampled_from(["jsonl", "csv"]), timeline=st.sampled_from([None, True]))
    def start(self, format, timeline):
        self.stack = ExitStack()
        self.stack.enter_context(chdir(self.stack.enter_context(tempfile.TemporaryDirectory())))
        self.stack.enter_context(mock.patch("os.fsync"))
        self.stack.enter_context(mock.patch.object(identity, "_signature", signature))
        self.out, self.timeline = Path(f"r.{format}"), timeline
        self.numbers = count()
        self.written = {}
        """Each text of a person's, and the video that it is about."""
        self.videos_by_fingerprint = {}
        self.captioned = Counter()
        film("v/always.mp4", "white")
        self.record("v/a.mp4")
        self.resume("d2")

    def teardown(self):
        if hasattr(self, "stack"):
            self.stack.close()

    def records(self):
        return load(self.out) if self.out.exists() else []

    def videos(self, folder="."):
        return sorted(Path(folder).rglob("*.mp4"))

    def words(self, fingerprint):
        """A text that nothing else in the archive holds."""
        text = f'person{next(self.numbers)}x, "é"'
        self.written[text] = self.videos_by_fingerprint.get(fingerprint)
        return text

    def run(self, model, **flags):
        def note(file):
            if not flags:
                assert not self.captioned[Path(file).read_text()], f"{file} is captioned twice"

        caption(
            self.out, model=Model(model, before_each=note), **{"timeline": self.timeline} | flags
        )

    @rule(name=names)
    def record(self, name):
        film(name, f"video{next(self.numbers)} blue")

    @rule(pick=picks, name=names, keep=st.booleans())
    def move_or_copy(self, pick, name, keep):
        videos = [video for video in self.videos() if video.name != "always.mp4"]
        if videos and (video := videos[pick % len(videos)]) != Path(name):
            Path(name).parent.mkdir(exist_ok=True)
            (shutil.copyfile if keep else os.replace)(video, name)

    @rule(pick=picks, word=st.sampled_from(["#title", "green"]))
    def retag_or_finish_copying(self, pick, word):
        video = self.videos()[pick % len(self.videos())]
        text = video.read_text()
        video.write_text(f"{word} {text}" if word.startswith("#") else f"{text} {word}")

    @has_rows
    @rule(format=st.sampled_from(["jsonl", "csv"]))
    def export(self, format):
        Archive(self.out).export(out := Path(f"exports/all.{format}"), overwrite=True)
        self.check(out)
        views = [
            [
                (hit.path, hit.start, hit.caption, hit.corrected)
                for hit in Archive(own).search(top=None)
            ]
            for own in (self.out, out)
        ]
        assert sorted(views[0]) == sorted(views[1])

    @rule(name=names)
    def delete(self, name):
        Path(name).unlink(missing_ok=True)

    @rule()
    def delete_the_index(self):
        Path(f"{self.out}.index").unlink(missing_ok=True)

    @has_rows
    @rule(pick=picks, field=st.sampled_from(["caption", "note", "row"]))
    def edit(self, pick, field):
        records = self.records()
        record = records[pick % len(records)]
        if not record.get("fingerprint"):
            return
        if field == "row":
            records.append({"file": record["file"], "caption": self.words(None)})
        else:
            self.written.pop(record.get(field), None)
            record[field] = self.words(record["fingerprint"])
        save(self.out, records)

    @has_rows
    @rule(pick=picks)
    def correct_on_the_page(self, pick):
        archive = Archive(self.out)
        hits = archive.search(top=None)
        hit = hits[pick % len(hits)]
        self.written.pop(hit.caption, None)
        archive.correct(hit.id, self.words(archive.video(hit.id).row.fingerprint))

    @has_rows
    @rule(field=st.sampled_from(["file", "caption", "start"]), reverse=st.booleans())
    def sort(self, field, reverse):
        save(self.out, sorted(self.records(), key=lambda r: r.get(field, ""), reverse=reverse))

    @rule(
        model=st.sampled_from(["d2", "new"]),
        flag=st.sampled_from([None, None, "overwrite", "recaption", "keep_embeddings", "timeline"]),
    )
    def resume(self, model, flag=None):
        self.run(model, **({flag: True} if flag else {}))
        said = {(hit.file, hit.path.exists()) for hit in Archive(self.out).search(top=None)}
        assert {(str(video), True) for video in self.videos("v")} <= said

    @rule(writes=st.integers(0, 4), flag=st.sampled_from([None, "overwrite", "keep_embeddings"]))
    def kill(self, writes, flag):
        """Nothing more reaches the disk after the given number of writes."""
        done = count()

        def mortal(write):
            def wrapped(*arguments, **options):
                if next(done) >= writes:
                    raise Killed
                return write(*arguments, **options)

            return wrapped

        with ExitStack() as stack, suppress(Killed):
            for owner, name in (ResultFile, "_append"), (ResultFile, "_save"), (Index, "writing"):
                stack.enter_context(mock.patch.object(owner, name, mortal(getattr(owner, name))))
            self.run("new", **({flag: True} if flag else {}))

    @invariant()
    def nothing_that_a_person_wrote_is_lost(self):
        for video in self.videos():
            self.videos_by_fingerprint[fingerprint_of(str(video))] = shots_of(video)[0]
        self.check(self.out)

    def check(self, results):
        kept = {}
        for record in load(results):
            video = self.videos_by_fingerprint.get(record.get("fingerprint"))
            for part in (record, *(record.get("segments") or ())):
                for name in ("caption", "text", "note", "cliptell:other"):
                    kept.setdefault(part.get(name), set()).add(video)
        for text, video in self.written.items():
            assert text in kept and (video is None or kept[text] == {video})
        for video in Archive(results).videos():
            if video.row.fingerprint and (path := video.media()):
                assert shots_of(path)[0] == self.videos_by_fingerprint[video.row.fingerprint]

    @invariant()
    def what_is_stored_counts_as_captioned(self):
        stored = {record.get("fingerprint") for record in self.records()}
        for video in self.videos():
            self.captioned[video.read_text()] += fingerprint_of(str(video)) in stored


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=30, stateful_step_count=25)
