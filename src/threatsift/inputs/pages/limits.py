"""The limits on a page, under the names by which the mail reader knows them."""

from threatsift._util.markup import MAX_TAGS
from threatsift._util.markup import find_excess as excess

__all__ = ["MAX_TAGS", "excess"]
