#include "server/access/tokens.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"

namespace gradwire::server {
namespace {

class TokensTest : public testing::Test {
 protected:
  static constexpr const char* kOldToken = "an-old-token-0123456789";

  void SetUp() override {
    Write(absl::StrCat("admin ", kOldToken, "\n"));
    Open(file_);
  }
  void TearDown() override { std::filesystem::remove(file_); }

  void Open(const std::string& file) { tokens_ = Tokens::Open(file).value(); }
  void Write(const std::string& text) const { std::ofstream(file_) << text; }
  void Refresh(int times) {
    for (int i = 0; i < times; ++i) tokens_->Refresh();
  }
  bool Knows(const std::string& token) const { return tokens_->Identify("Bearer " + token).ok(); }

 private:
  std::string file_ = absl::StrCat(testing::TempDir(), "gradwire-tokens-", getpid());
  std::unique_ptr<Tokens> tokens_;
};

TEST_F(TokensTest, AFileCaughtHalfWrittenChangesNothing) {
  for (const char* part : {"", "admin easy-to-guess-start", "admin easy-to-guess-start-7f3a9c\n"}) {
    Write(part);
    Refresh(1);
    EXPECT_TRUE(Knows(kOldToken));
    EXPECT_FALSE(Knows("easy-to-guess-start"));
  }
  Refresh(1);
  EXPECT_FALSE(Knows(kOldToken));
  EXPECT_TRUE(Knows("easy-to-guess-start-7f3a9c"));
}

TEST_F(TokensTest, AnEmptiedFileRevokesEveryTokenUntilItIsFilledAgain) {
  Write("# Nobody\n");
  Refresh(2);
  EXPECT_FALSE(Knows(kOldToken));
  EXPECT_FALSE(Knows(""));
  Write(absl::StrCat("user ", kOldToken));
  Refresh(2);
  EXPECT_TRUE(Knows(kOldToken));
}

TEST_F(TokensTest, APipeIsReadOnce) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const std::string line = absl::StrCat("admin ", kOldToken);
  ASSERT_EQ(write(ends[1], line.data(), line.size()), std::ssize(line));
  close(ends[1]);
  Open(absl::StrCat("/dev/fd/", ends[0]));
  Refresh(2);
  EXPECT_TRUE(Knows(kOldToken));
  close(ends[0]);
}

}  // namespace
}  // namespace gradwire::server
