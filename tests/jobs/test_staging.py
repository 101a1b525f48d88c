"""Inputs in, results out. tests/dispatch holds what all dispatchers have in common."""

import os
import shutil
import signal
import stat
from pathlib import Path

from tests.local_cluster import until

AWKWARD = ["a b", "it's", 'q"q', "$(touch x)", "-rf", "naïve", "back\\nslash", "[1]", "$HOME"]


def gate(cluster):
    return f"until [ -e {cluster.cwd}/go ]; do sleep 0.05; done"


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_what_a_task_made_or_changed_comes_back_and_nothing_else(cluster):
    (cluster.cwd / "data/deep").mkdir(parents=True)
    for name in ("kept", "edited", "data/deep/tool"):
        (cluster.cwd / name).write_text("#!/bin/sh\necho made > made\n")
    (cluster.cwd / "data/deep/tool").chmod(0o750)
    script = "data/deep/tool; echo more >> edited; stat -c %a data/deep/tool > data/mode; chmod 400 made"
    job = cluster.sh(script, "--input", "kept", "--input", "edited", "--input", "data")
    cluster.wait(job)
    results = cluster.cwd / f"muster-{job}/main.0"
    assert files(results) == ["data/mode", "edited", "made"]
    assert (results / "data/mode").read_text() == "750\n"
    assert stat.S_IMODE((results / "made").stat().st_mode) == 0o400
    assert "more" not in cluster.read("edited")
    until(lambda: not list(cluster.folder.glob(f"nodes/*/attempts/{job}.*")))


def test_awkward_names_stay_names(cluster):
    for name in AWKWARD:
        (cluster.cwd / name).write_text(name)
    inputs = [f"--input={name}" for name in AWKWARD]
    script = 'for f in ./*; do cp "$f" "$f.out"; done; cat "$MUSTER_INPUT_4"; touch "$(printf "\\377")"'
    job = cluster.sh(script, *inputs, "--to", "$(res) ults")
    cluster.wait(job)
    results = cluster.cwd / "$(res) ults"
    assert {name: (results / f"{name}.out").read_text() for name in AWKWARD} == {
        name: name for name in AWKWARD
    }
    assert b"\xff" in os.listdir(os.fsencode(results))  # noqa: PTH208
    assert cluster.client.log(job) == "-rf"


def test_an_input_edited_after_submission_does_not_change_the_result(cluster):
    (cluster.cwd / "parameters").write_text("as submitted")
    job = cluster.submit(
        "--after", cluster.sh(gate(cluster)), "--input", "parameters", "--", "cat", "parameters"
    )
    (cluster.cwd / "parameters").write_text("edited")
    (cluster.cwd / "go").touch()
    cluster.wait(job)
    assert cluster.client.log(job) == "as submitted"


def test_a_shared_input_is_linked_and_an_edit_fails_the_task(new_cluster):
    (shared := new_cluster.cwd / "shared").mkdir()
    cluster = new_cluster.start(nodes=1, shared=shared)
    (shared / "data").write_text("one")
    assert (
        cluster.muster("run", "--input", "shared/data", "--", "readlink", "data").stdout == f"{shared}/data\n"
    )

    during = cluster.sh(
        f"touch {cluster.cwd}/began; {gate(cluster)}; cat data > copy", "--input", "shared/data"
    )
    before = cluster.submit("--slots", 2, "--input", "shared/data", "--", "true")
    until((cluster.cwd / "began").exists)
    (shared / "data").write_text("two")
    (cluster.cwd / "go").touch()
    for job in (during, before):
        assert "changed after the job was submitted" in cluster.wait(job, "failed").reason
        assert cluster.outcomes(job) == ["staging_failed"]
    assert not (cluster.cwd / f"muster-{during}").exists()


def test_a_node_fetches_an_input_once_and_its_cache_is_bounded(new_cluster):
    cluster = new_cluster.start(nodes=1, cache="3M")
    cache = cluster.state("n1") / "cache"
    for name in "ab":
        (cluster.cwd / name).write_bytes(os.urandom(2_000_000))
    cluster.muster("run", "--array", "1-4", "--input", "a", "--", "test", "-s", "a")
    (first,) = cache.iterdir()
    fetched = first.stat().st_mtime_ns
    cluster.muster("run", "--input", "a", "--", "test", "-s", "a")
    assert first.stat().st_mtime_ns == fetched
    cluster.muster("run", "--input", "b", "--", "test", "-s", "b")
    assert [path == first for path in cache.iterdir()] == [False]


def test_a_damaged_snapshot_never_reaches_a_task(cluster):
    (cluster.cwd / "data").write_text(cluster.cwd.name)
    job = cluster.submit(
        "--after", cluster.sh(gate(cluster)), "--retries", 0, "--input", "data", "--", "cat", "data"
    )
    (bundle,) = (cluster.state("head") / f"spool/jobs/{job}").iterdir()
    bundle.write_bytes(
        bundle.read_bytes().replace(cluster.cwd.name.encode(), cluster.cwd.name.upper().encode())
    )
    (cluster.cwd / "go").touch()
    assert "damaged" in cluster.wait(job, "failed").reason


def test_where_a_name_is_taken_both_files_are_kept_and_the_user_is_told(cluster):
    (cluster.cwd / "out").mkdir()
    (cluster.cwd / "out/result.tar.gz").write_text("earlier\n")
    job = cluster.sh(
        "echo same > result.tar.gz; mkdir d; touch d/$MUSTER_INDEX", "--array", "1-3", "--to", "out"
    )
    told = cluster.muster("wait", job).stderr
    renamed = [f"result.{job}-main.{index}.tar.gz" for index in (1, 2, 3)]
    assert files(cluster.cwd / "out") == ["d/1", "d/2", "d/3", *renamed, "result.tar.gz"]
    assert cluster.read("out/result.tar.gz") == "earlier\n"
    assert all(name in told for name in renamed)


def test_a_missing_output_fails_the_task_and_the_rest_comes_back(cluster):
    job = cluster.sh("echo why >&2; touch a", "--output", "a", "--output", "*.dat", "--to", "out")
    assert "did not make its output *.dat" in cluster.wait(job, "failed").reason
    assert files(cluster.cwd / "out") == ["a", f"muster-{job}.main.0.err"]


def test_undeclared_files_are_named_and_kept_for_a_while(new_cluster):
    cluster = new_cluster.start(nodes=1)
    job = cluster.sh("touch a; echo precious > b", "--output", "a")
    named, place = cluster.wait(job).tasks[0].notes
    assert "it also made b" in named
    kept = Path(place.partition("n1:")[2])
    assert until(lambda: cluster.read(kept / "b")) == "precious\n"
    cluster.start(nodes=1, keep_undeclared="1ms", health_every="0.1s")
    until(lambda: not kept.exists())


def test_results_whose_folder_is_gone_are_kept_and_retry_delivers_them_without_a_run(cluster):
    (cluster.cwd / "out").mkdir()
    job = cluster.sh(f"{gate(cluster)}; echo ran >> {cluster.cwd}/runs; echo 42 > answer", "--to", "out")
    (cluster.cwd / "out").rmdir()
    (cluster.cwd / "go").touch()
    assert (
        f"the folder is gone); they are kept for `muster retry {job}`" in cluster.wait(job, "failed").reason
    )
    (cluster.cwd / "out").mkdir()
    cluster.muster("retry", job)
    cluster.wait(job)
    assert (cluster.read("out/answer"), cluster.read("runs")) == ("42\n", "ran\n")
    assert files(cluster.cwd / "out") == ["answer"]


def test_a_step_gets_every_output_of_the_steps_before_it_even_where_names_clash(cluster):
    (cluster.cwd / "job.yml").write_text("""
steps:
  map: {array: 1-3, command: "echo $MUSTER_INDEX > count.txt"}
  other: {command: "mkdir d; echo 4 > d/alone"}
  reduce: {after: [map, other], command: "test ! -e count.txt && cat count*.txt d/alone > sum", to: out}
""")
    cluster.wait(cluster.submit("job.yml"))
    assert files(cluster.cwd / "out") == ["sum"]
    assert cluster.read("out/sum").split() == ["1", "2", "3", "4"]


def test_a_read_only_folder_travels_both_ways(cluster):
    (cluster.cwd / "in").mkdir()
    (cluster.cwd / "in/file").write_text("x")
    (cluster.cwd / "in").chmod(0o555)
    job = cluster.sh("cp -a in copy", "--input", "in", "--to", ".")
    cluster.wait(job)
    assert stat.S_IMODE((cluster.cwd / "copy").stat().st_mode) == 0o555
    assert files(cluster.cwd) == ["copy/file", "in/file"]
    until(lambda: not list(cluster.folder.glob(f"nodes/*/*/{job}.*")))


def test_in_place_runs_in_the_folder_of_submission(cluster):
    cluster.muster("run", "--in-place", "--", "sh", "-c", "pwd > here")
    assert cluster.read("here") == f"{cluster.cwd}\n"


def test_catalogued_files_are_found_by_name_and_by_query(cluster):
    tag = cluster.cwd.name
    for year in (2023, 2024, 2025):
        (cluster.cwd / f"{year}.dat").write_text(f"{year}\n")
        cluster.muster(
            "catalog", "add", f"{tag}/{year}", f"{year}.dat", "--meta", f"Year={year}", "--meta", f"set={tag}"
        )
    assert [entry["name"] for entry in cluster.json("catalog", "find", f"set={tag}", "year>2024")] == [
        f"{tag}/2025"
    ]
    query = f"catalog:?set={tag},year=2023||2025"
    assert cluster.muster("run", "--input", query, "--", "sh", "-c", "cat *.dat").stdout == "2023\n2025\n"
    cluster.muster("catalog", "remove", f"{tag}/2023")
    assert "2023" in cluster.muster("run", "--input", f"catalog:{tag}/2023", "--", "true", status=2).stderr


def test_data_local_goes_to_the_copy_and_another_node_borrows_it(new_cluster):
    cluster = new_cluster.start(nodes=3, policy="data-local")
    (disk := cluster.cwd / "disk-of-n2").mkdir()
    (disk / "events").write_text("data\n")
    cluster.muster("catalog", "add", "events", disk / "events", "--node", "n2")
    cluster.signal("head", signal.SIGKILL)
    cluster.revive()
    script = "echo $MUSTER_NODE; cat events; if [ -L events ]; then echo linked; fi"
    run = ["run", "--input", "catalog:events"]
    assert cluster.muster(*run, "--", "sh", "-c", script).stdout == "n2\ndata\nlinked\n"
    assert cluster.muster(*run, "--require", "name=n3", "--", "sh", "-c", script).stdout == "n3\ndata\n"
    shutil.rmtree(disk)
    assert "n2: " in cluster.muster(*run, "--require", "name=n3", "--", "true", status=1).stderr


def test_a_catalog_entry_is_read_from_the_first_copy_that_is_still_there(cluster):
    for copy in ("gone", "there"):
        (cluster.cwd / copy).write_text("data")
        cluster.muster("catalog", "add", cluster.cwd.name, copy)
    (cluster.cwd / "gone").unlink()
    assert (
        cluster.muster("run", "--input", f"catalog:{cluster.cwd.name}", "--", "cat", "gone").stdout == "data"
    )


def test_an_earlier_steps_output_is_never_written_through_a_linked_input(new_cluster):
    (data := new_cluster.cwd / "shared/data").mkdir(parents=True)
    (data / "x").write_text("precious")
    cluster = new_cluster.start(nodes=1, shared=data.parent)
    (cluster.cwd / "job.yml").write_text("""
steps:
  a: {command: "mkdir data; echo clobber > data/x", outputs: [data/x]}
  b: {after: [a], inputs: [shared/data], command: "true"}
""")
    assert "belongs inside data, which is a link" in cluster.wait(cluster.submit("job.yml"), "failed").reason
    assert (data / "x").read_text() == "precious"


def test_after_a_retry_the_good_result_has_the_plain_name(cluster):
    job = cluster.sh("echo $MUSTER_ATTEMPT > out.txt; [ $MUSTER_ATTEMPT = 2 ]")
    cluster.wait(job, "failed")
    cluster.muster("retry", job)
    cluster.wait(job)
    results = cluster.cwd / f"muster-{job}/main.0"
    assert {path.name: path.read_text() for path in results.iterdir()} == {
        "out.txt": "2\n",
        "out.txt.failed": "1\n",
    }


def test_a_link_to_what_the_task_made_still_leads_there(cluster):
    job = cluster.sh(
        "echo x > v3; ln -s $PWD/v3 latest; truncate -s 100M holes",
        "--output",
        "latest",
        "--output",
        "holes",
        "--to",
        "out",
    )
    cluster.wait(job)
    assert ((cluster.cwd / "out/latest").readlink(), cluster.read("out/latest")) == (Path("v3"), "x\n")
    holes = (cluster.cwd / "out/holes").stat()
    assert (holes.st_size, holes.st_blocks) == (100 * 2**20, 0)
