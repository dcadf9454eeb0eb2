"""Apply and merge masks, and convert between file trees and patches."""
