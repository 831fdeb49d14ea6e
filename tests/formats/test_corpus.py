import csv


def test_counts_equal_the_manifest(corpus, corpus_repo):
    with (corpus / "manifest.tsv").open() as file:
        listed = [row for row in csv.DictReader(file, delimiter="\t") if row["format"] != "onnx"]
    expected = {str(corpus / row["file"]): (int(row["blocks"]), int(row["ops"])) for row in listed if row["ops"]}
    stored = corpus_repo.rows("SELECT path, blocks, ops FROM files JOIN program_summary USING (program_id)").rows
    assert {path: (blocks, ops) for path, blocks, ops in stored} == expected
    assert len(expected) == 62


def test_the_damaged_file_is_reported_by_its_cause(corpus_repo):
    ((error,),) = corpus_repo.rows("SELECT error FROM files WHERE program_id IS NULL").rows
    assert "tar header" in error


def test_state_in_a_training_program_without_flags_is_not_taken_for_a_lost_gradient(corpus, corpus_repo):
    rows = corpus_repo.program(next(corpus.rglob("resnet50_trainer1_main_program*"))).gradients().parameters
    lost = rows[rows["reason"].notna() & (rows["reason"] != "frozen")]
    assert rows["gets_gradient"].sum() == 161
    assert sorted(lost["parameter"]) == ["learning_rate"]  # learning_rate_warmup is known as the optimizer's state
