import uuid

from service.log.writing import Entry


def entry(verdict, source="default", case=None):
    """The verdict under a new id, as part of a named case or as a case of its own."""
    verdict = verdict.model_copy(update={"id": uuid.uuid4().hex})
    return Entry(verdict, source, case or verdict.id, case_gap=60 if case else 0)
